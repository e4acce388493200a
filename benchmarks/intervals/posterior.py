TITLE = "x"
STUDIES = []
