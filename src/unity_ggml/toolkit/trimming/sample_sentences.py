"""The English text on which a trimmed model is tried. It plays no part in choosing tokens.

Trimming takes rare tokens first, so these have the rare words, names, loan words, numbers and
punctuation that real text has, and are short enough to be translated quickly.
"""

SENTENCES = (
    "The ferry to Stavanger was cancelled because of gale-force winds.",
    "Dr. Okonkwo prescribed 20 mg of ibuprofen for the sprained ankle.",
    "Tighten the four hexagonal bolts before you attach the bracket.",
    "My grandmother's marmalade won second prize at the village fair.",
    "Inflation fell to 3.4% in March, which surprised most economists.",
    '"We were outplayed," admitted the goalkeeper after the semi-final.',
    "The tenant shall not sublet the premises without written consent.",
    "Otters, herons and kingfishers have returned to the estuary.",
    "Your password has expired, so please choose a new one.",
    "They ordered gnocchi, two espressos and a slice of baklava.",
    "Archaeologists unearthed a bronze helmet near Thessaloniki.",
    "I couldn't sleep, because the neighbours' dogs barked all night.",
    "The senator from Wyoming denied the allegations of bribery.",
    "Simmer the lentils gently, then stir in the cumin and coriander.",
    "UNESCO added the monastery to its list in 1987.",
    "Could you tell me where the nearest pharmacy is?",
    "The spacecraft will photograph Jupiter's icy moons for six years.",
    "Refunds are issued within fourteen days (excluding postage).",
    "Nakamura conducted the symphony without once opening the score.",
    "Beekeepers blame pesticides and mites for the dwindling colonies.",
    "The firmware update fixes a bug in the Bluetooth driver.",
    "Thousands of villagers fled as the volcano spewed ash.",
    "She whispered an apology and tiptoed out of the library.",
    "The merger still needs the approval of shareholders and regulators.",
    "Warning: the surface stays hot after the oven is switched off!",
    "Our hotel in Marrakesh overlooked a courtyard full of orange trees.",
    "Antibiotics are useless against viruses such as influenza.",
    "The jury acquitted Mr Kowalczyk after deliberating for nine hours.",
    "Glaciers carved these valleys roughly twelve thousand years ago.",
    "Thanks for the lovely birthday present, and see you on Saturday.",
    "The apprentice sanded the walnut cabinet and varnished it twice.",
    "Nurses and midwives will strike unless their wages rise.",
    "His latest novel follows a smuggler in eighteenth-century Lisbon.",
    "Photosynthesis turns carbon dioxide and water into sugar.",
    "The karaoke bar next to the sauna closes at midnight.",
    "Cyclists must dismount while the viaduct is being repaired.",
)
