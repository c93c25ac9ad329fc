# The published asset cards, in fairseq2's form. The order of `langs` fixes the token ids.
# `vocoder` is our own addition.
---
name: unity_nllb-100
model_type: unity
tokenizer: https://huggingface.co/facebook/seamless-m4t-large/resolve/main/tokenizer.model
default_lang: eng
license: cc-by-nc-4.0
langs: [
  afr, amh, arb, ary, arz, asm, azj, bel, ben, bos, bul, cat, ceb, ces, ckb, cmn, cmn_Hant, cym,
  dan, deu, ell, eng, est, eus, fin, fra, fuv, gaz, gle, glg, guj, heb, hin, hrv, hun, hye, ibo,
  ind, isl, ita, jav, jpn, kan, kat, kaz, khk, khm, kir, kor, lao, lit, lug, luo, lvs, mai, mal,
  mar, mkd, mlt, mni, mya, nld, nno, nob, npi, nya, ory, pan, pbt, pes, pol, por, ron, rus, sat,
  slk, slv, sna, snd, som, spa, srp, swe, swh, tam, tel, tgk, tgl, tha, tur, ukr, urd, uzn, vie,
  yor, yue, zsm, zul
]
num_units: 10000
unit_langs: [
  arb, ben, cat, ces, cmn, cym, dan, deu, eng, est, fin, fra, hin, ind, ita, jpn, kan, kor, mlt,
  nld, pes, pol, por, ron, rus, slk, spa, swe, swh, tam, tel, tgl, tha, tur, ukr, urd, uzn, vie
]
---
name: unity_nllb-200
model_type: unity
tokenizer: https://huggingface.co/facebook/seamless-m4t-medium/resolve/main/tokenizer.model
default_lang: eng
license: cc-by-nc-4.0
langs: [
  ace, ace_Latn, acm, acq, aeb, afr, ajp, aka, amh, apc, arb, ars, ary, arz, asm, ast, awa, ayr,
  azb, azj, bak, bam, ban, bel, bem, ben, bho, bjn, bjn_Latn, bod, bos, bug, bul, cat, ceb, ces,
  cjk, ckb, crh, cym, dan, deu, dik, dyu, dzo, ell, eng, epo, est, eus, ewe, fao, pes, fij, fin,
  fon, fra, fur, fuv, gla, gle, glg, grn, guj, hat, hau, heb, hin, hne, hrv, hun, hye, ibo, ilo,
  ind, isl, ita, jav, jpn, kab, kac, kam, kan, kas, kas_Deva, kat, knc, knc_Latn, kaz, kbp, kea,
  khm, kik, kin, kir, kmb, kon, kor, kmr, lao, lvs, lij, lim, lin, lit, lmo, ltg, ltz, lua, lug,
  luo, lus, mag, mai, mal, mar, min, mkd, plt, mlt, mni, khk, mos, mri, zsm, mya, nld, nno, nob,
  npi, nso, nus, nya, oci, gaz, ory, pag, pan, pap, pol, por, prs, pbt, quy, ron, run, rus, sag,
  san, sat, scn, shn, sin, slk, slv, smo, sna, snd, som, sot, spa, als, srd, srp, ssw, sun, swe,
  swh, szl, tam, tat, tel, tgk, tgl, tha, tir, taq, taq_Tfng, tpi, tsn, tso, tuk, tum, tur, twi,
  tzm, uig, ukr, umb, urd, uzn, vec, vie, war, wol, xho, ydd, yor, yue, cmn, cmn_Hant, zul
]
num_units: 10000
unit_langs: [
  arb, ben, cat, ces, cmn, cym, dan, deu, eng, est, fin, fra, hin, ind, ita, jpn, kan, kor, mlt,
  nld, pes, pol, por, ron, rus, slk, spa, swe, swh, tam, tel, tgl, tha, tur, ukr, urd, uzn, vie
]
---
name: seamlessM4T_medium
base: unity_nllb-200
model_arch: medium
checkpoint: https://huggingface.co/facebook/seamless-m4t-medium/resolve/main/multitask_unity_medium.pt
vocoder: vocoder_36langs
---
name: seamlessM4T_large
base: unity_nllb-100
model_arch: base
checkpoint: https://huggingface.co/facebook/seamless-m4t-large/resolve/main/multitask_unity_large.pt
vocoder: vocoder_36langs
---
name: seamlessM4T_v2_large
base: unity_nllb-100
model_arch: base_v2
checkpoint: https://huggingface.co/facebook/seamless-m4t-v2-large/resolve/main/seamlessM4T_v2_large.pt
char_tokenizer: https://huggingface.co/facebook/seamless-m4t-v2-large/resolve/main/spm_char_lang38_tc.model
vocoder: vocoder_v2
---
name: seamless_micro
model_type: unity
model_arch: seamless_micro
tokenizer: https://dl.fbaipublicfiles.com/seamless/tokenizers/seamless_nano.model
checkpoint: https://dl.fbaipublicfiles.com/seamless/models/seamless_micro.pt
tokenizer_type: plain_spm
default_lang: eng
license: cc-by-nc-4.0
langs: [eng, hin, por, rus, spa, unk]
---
name: seamless_nano
model_type: unity
model_arch: seamless_nano
tokenizer: https://dl.fbaipublicfiles.com/seamless/tokenizers/seamless_nano.model
checkpoint: https://dl.fbaipublicfiles.com/seamless/models/seamless_nano.pt
tokenizer_type: plain_spm
default_lang: eng
license: cc-by-nc-4.0
langs: [eng, hin, por, rus, spa, unk]
---
name: nllb-200
model_type: nllb
tokenizer: https://dl.fbaipublicfiles.com/large_objects/nllb/models/spm_200/flores200_sacrebleu_tokenizer_spm.model
default_lang: eng_Latn
license: cc-by-nc-4.0
langs: [
  ace_Arab, ace_Latn, acm_Arab, acq_Arab, aeb_Arab, afr_Latn, ajp_Arab, aka_Latn, amh_Ethi,
  apc_Arab, arb_Arab, ars_Arab, ary_Arab, arz_Arab, asm_Beng, ast_Latn, awa_Deva, ayr_Latn,
  azb_Arab, azj_Latn, bak_Cyrl, bam_Latn, ban_Latn, bel_Cyrl, bem_Latn, ben_Beng, bho_Deva,
  bjn_Arab, bjn_Latn, bod_Tibt, bos_Latn, bug_Latn, bul_Cyrl, cat_Latn, ceb_Latn, ces_Latn,
  cjk_Latn, ckb_Arab, crh_Latn, cym_Latn, dan_Latn, deu_Latn, dik_Latn, dyu_Latn, dzo_Tibt,
  ell_Grek, eng_Latn, epo_Latn, est_Latn, eus_Latn, ewe_Latn, fao_Latn, pes_Arab, fij_Latn,
  fin_Latn, fon_Latn, fra_Latn, fur_Latn, fuv_Latn, gla_Latn, gle_Latn, glg_Latn, grn_Latn,
  guj_Gujr, hat_Latn, hau_Latn, heb_Hebr, hin_Deva, hne_Deva, hrv_Latn, hun_Latn, hye_Armn,
  ibo_Latn, ilo_Latn, ind_Latn, isl_Latn, ita_Latn, jav_Latn, jpn_Jpan, kab_Latn, kac_Latn,
  kam_Latn, kan_Knda, kas_Arab, kas_Deva, kat_Geor, knc_Arab, knc_Latn, kaz_Cyrl, kbp_Latn,
  kea_Latn, khm_Khmr, kik_Latn, kin_Latn, kir_Cyrl, kmb_Latn, kon_Latn, kor_Hang, kmr_Latn,
  lao_Laoo, lvs_Latn, lij_Latn, lim_Latn, lin_Latn, lit_Latn, lmo_Latn, ltg_Latn, ltz_Latn,
  lua_Latn, lug_Latn, luo_Latn, lus_Latn, mag_Deva, mai_Deva, mal_Mlym, mar_Deva, min_Latn,
  mkd_Cyrl, plt_Latn, mlt_Latn, mni_Beng, khk_Cyrl, mos_Latn, mri_Latn, zsm_Latn, mya_Mymr,
  nld_Latn, nno_Latn, nob_Latn, npi_Deva, nso_Latn, nus_Latn, nya_Latn, oci_Latn, gaz_Latn,
  ory_Orya, pag_Latn, pan_Guru, pap_Latn, pol_Latn, por_Latn, prs_Arab, pbt_Arab, quy_Latn,
  ron_Latn, run_Latn, rus_Cyrl, sag_Latn, san_Deva, sat_Beng, scn_Latn, shn_Mymr, sin_Sinh,
  slk_Latn, slv_Latn, smo_Latn, sna_Latn, snd_Arab, som_Latn, sot_Latn, spa_Latn, als_Latn,
  srd_Latn, srp_Cyrl, ssw_Latn, sun_Latn, swe_Latn, swh_Latn, szl_Latn, tam_Taml, tat_Cyrl,
  tel_Telu, tgk_Cyrl, tgl_Latn, tha_Thai, tir_Ethi, taq_Latn, taq_Tfng, tpi_Latn, tsn_Latn,
  tso_Latn, tuk_Latn, tum_Latn, tur_Latn, twi_Latn, tzm_Tfng, uig_Arab, ukr_Cyrl, umb_Latn,
  urd_Arab, uzn_Latn, vec_Latn, vie_Latn, war_Latn, wol_Latn, xho_Latn, ydd_Hebr, yor_Latn,
  yue_Hant, zho_Hans, zho_Hant, zul_Latn
]
---
name: nllb-200_dense_1b
base: nllb-200
model_arch: dense_1b
checkpoint: https://tinyurl.com/nllb200dense1bcheckpoint
---
name: nllb-200_dense_3b
base: nllb-200
model_arch: dense_3b
checkpoint: https://tinyurl.com/nllb200dense3bcheckpoint
---
name: nllb-200_dense_distill_1b
base: nllb-200
model_arch: dense_1b
checkpoint: https://tinyurl.com/nllb200densedst1bcheckpoint
---
name: nllb-200_dense_distill_600m
base: nllb-200
model_arch: dense_600m
checkpoint: https://tinyurl.com/nllb200densedst600mcheckpoint
