#include "text/sentences.h"

#include <algorithm>
#include <string>

#include "base/unicode.h"

namespace unity {
namespace {

using View = std::u32string_view;

// These end a sentence wherever they stand, as their scripts may use no spaces.
constexpr View sure_stops = U"。！？｡।॥۔؟።፧။។։᱾꯫";
// These end one only before a space.
constexpr View stops = U".!?…．";
constexpr View closers = U"\"')]}»«›‹”“’‘」』）】》〉";
constexpr View openers = U"\"'([{«»‹›“„‘‚¿¡「『（";
constexpr View line_breaks = U"\n\r\u2028\u2029";

// Each of these lists has a space on both sides of every word.
// Words that are followed by a name, or are otherwise never last in a sentence.
constexpr View abbreviations =
    U" Mr Mrs Ms Mx Dr Dra Drs Prof Profa St Ste Sr Sra Srta Sres Jr Mt Ft Gen Col Capt Lt Sgt Maj"
    U" Rev Hon Gov Sen Rep Pres Messrs Mme Mmes Mlle MM Adm Pr Hr Hrn Fr Frl Sig Dott Ing Lic Ud "
    U"Uds"
    U" Dña Av Avda Dept Univ vs cf viz approx ca bzw vgl ggf evtl inkl sog Str им ул проф тов डॉ ";
// Words that are abbreviations before a number.
constexpr View numbered =
    U" No Nos no Nr Fig fig Vol vol Art art Ch ch Sec Eq Tab pp Abs Bd pág núm Tel Jan Feb Mar Apr"
    U" Jun Jul Aug Sep Sept Oct Nov Dec Inc Ltd Co Corp etc ";

// Words that show a sentence has begun, where a name might have gone on.
constexpr View sentence_openers =
    U" The This That These Those There Then It He She We They You His Her Its Our Their In On At By"
    U" As If But And When What After Since Two Three Le La Les Il Elle Nous Der Die Das Er Sie Es"
    U" Wir El Los Las ";

bool is_listed(View word, View list) {
    return word.size() <= 6 && list.find(U' ' + std::u32string(word) + U' ') != View::npos;
}

bool is_cased(char32_t c) {
    return is_letter(c) && c < 0x590;  // Latin, Greek, Cyrillic and Armenian.
}

// Whether the full stop that follows `sentence` belongs to its last word.
bool is_abbreviation(View sentence, View following) {
    size_t start = sentence.size();
    while (start > 0 && !is_space(sentence[start - 1]) &&
           !is_one_of(sentence[start - 1], openers)) {
        --start;
    }
    const View word = sentence.substr(start);
    if (word.empty()) return false;
    if (is_listed(word, abbreviations) || (is_number(following[0]) && is_listed(word, numbered))) {
        return true;
    }
    // An initial, or letters with stops between them: "J.", "U.S.", "e.g.", "Ph.D.".
    const size_t last_part = word.size() - (word.rfind('.') + 1);
    if (last_part == 1 && is_cased(word.back()) && word != U"I") {
        const View next = following.substr(0, 8);
        return word == U"e.g" || word == U"i.e" ||
               !is_listed(next.substr(0, next.find_first_of(U" ,")), sentence_openers);
    }
    if (word.size() > 2 || !std::all_of(word.begin(), word.end(), is_number)) return false;
    // The number of a list item, or a German ordinal: "am 3. Mai".
    if (start == 0) return true;
    const View before = sentence.substr(0, start - 1);
    return is_listed(
        before.substr(before.rfind(' ') + 1),
        U" am Am im Im vom Vom zum Zum zur der Der den dem des die Die das Das und bis ");
}

// The length of the sentence that starts `text`.
size_t sentence_length(View text) {
    const auto skip = [&](size_t i, const auto& belongs) {
        while (i < text.size() && belongs(text[i])) ++i;
        return i;
    };
    const auto is_stop = [](char32_t c) { return is_one_of(c, stops) || is_one_of(c, sure_stops); };
    const auto is_closer = [](char32_t c) { return is_one_of(c, closers); };
    for (size_t i = 0; i < text.size(); ++i) {
        if (is_one_of(text[i], line_breaks)) return i;
        if (!is_stop(text[i])) continue;
        const size_t stop = i, stops_end = skip(i, is_stop);
        if (is_one_of(text[stop], sure_stops)) {
            return skip(stops_end, [&](char32_t c) { return is_closer(c) && c != U'“'; });
        }
        size_t end = skip(stops_end, is_closer);
        // French puts a space before its closing quotation mark.
        if (end + 1 < text.size() && is_space(text[end]) && text[end + 1] == U'»' &&
            (end + 2 == text.size() || is_space(text[end + 2]))) {
            end += 2;
        }
        i = end - 1;
        if (end == text.size()) break;
        // Chinese and Japanese are often typed with ASCII marks and no space.
        const auto is_cjk = [&](size_t at) { return text[at] >= 0x3040 && is_letter(text[at]); };
        if (is_cjk(end) && (text[stop] != '.' || (stop > 0 && is_cjk(stop - 1)))) return end;
        if (!is_space(text[end])) continue;
        const size_t next =
            skip(end, [](char32_t c) { return is_space(c) || is_one_of(c, openers); });
        if (next == text.size()) continue;
        const bool is_full_stop = text[stop] == '.' && stops_end == stop + 1;
        // Georgian letters count as lower case, but its sentences start with them.
        const bool continues =
            is_lower_case(text[next]) && (text[next] < 0x10a0 || text[next] > 0x10ff);
        if (continues ||
            (is_full_stop && is_abbreviation(text.substr(0, stop), text.substr(next)))) {
            continue;
        }
        return end;
    }
    return text.size();
}

}  // namespace

std::vector<View> split_sentences(View text, std::string_view) {
    std::vector<View> sentences;
    while (true) {
        while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
        if (text.empty()) return sentences;
        View sentence = text.substr(0, sentence_length(text));
        text.remove_prefix(sentence.size());
        while (is_space(sentence.back())) sentence.remove_suffix(1);
        sentences.push_back(sentence);
    }
}

}  // namespace unity
