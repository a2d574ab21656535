"""The ids behind the conventions for scoring IEMOCAP, which no rule derives from the release.

They come from COSMIC's features (declare-lab/conv-emotion) and tae898/multimodal-datasets.
"""


def _ids(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Released without an agreed label, and happy in DialogueRNN's 7,433 utterances.
XXX_AS_HAPPY = _ids("""
    Ses01F_impro03_F007 Ses01F_impro03_F011 Ses01F_impro03_F014 Ses01F_impro03_M012
    Ses01F_impro06_M017 Ses01F_impro07_F007 Ses01M_impro03_F000 Ses01M_impro07_F002
    Ses02F_impro03_F002 Ses02F_impro03_F005 Ses02F_impro03_F006 Ses02F_impro03_F007
    Ses02F_impro03_F020 Ses02M_impro03_F010 Ses02M_impro03_F026 Ses02M_impro03_F027
    Ses03F_impro02_M003 Ses03F_impro03_F000 Ses03F_impro03_F003 Ses03F_impro03_F010
    Ses03F_impro03_M003 Ses03F_impro03_M008 Ses03F_impro03_M013 Ses03F_impro03_M016
    Ses03F_impro03_M019 Ses03F_impro04_M020 Ses03F_impro07_F000 Ses03F_impro07_F002
    Ses03F_impro07_F006 Ses03F_impro07_M016 Ses03F_impro07_M020 Ses03F_impro07_M031
    Ses03M_impro02_F001 Ses03M_impro03_F000 Ses03M_impro03_F019 Ses03M_impro03_M005
    Ses03M_impro03_M006 Ses03M_impro03_M008 Ses03M_impro03_M009 Ses03M_impro03_M010
    Ses03M_impro03_M024 Ses03M_impro03_M025 Ses03M_impro03_M026 Ses03M_impro03_M027
    Ses03M_impro03_M034 Ses03M_impro03_M036 Ses03M_impro03_M037 Ses03M_impro05a_F017
    Ses03M_impro07_F020 Ses03M_impro07_M001 Ses03M_impro07_M012 Ses03M_impro07_M021
    Ses05F_impro07_M010
""")

# COSMIC's 12 dev dialogues.
COSMIC_DEV = _ids("""
    Ses01M_impro01 Ses01M_script03_1 Ses02F_impro02 Ses02F_impro07 Ses02M_script01_2
    Ses03F_impro01 Ses03M_impro02 Ses03M_impro08a Ses03M_script02_2 Ses03M_script03_2
    Ses04F_impro07 Ses04F_script02_1
""")

# DialogXL's: the last 20 of Sessions 1 to 4.
DIALOGXL_DEV = _ids("""
    Ses04F_script01_3 Ses04F_script02_1 Ses04F_script02_2 Ses04F_script03_1 Ses04F_script03_2
    Ses04M_impro01 Ses04M_impro02 Ses04M_impro03 Ses04M_impro04 Ses04M_impro05 Ses04M_impro06
    Ses04M_impro07 Ses04M_impro08 Ses04M_script01_1 Ses04M_script01_2 Ses04M_script01_3
    Ses04M_script02_1 Ses04M_script02_2 Ses04M_script03_1 Ses04M_script03_2
""")
