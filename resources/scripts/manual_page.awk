# Turns a program's --help into a manual page. make_manual.sh sets the variables.

function escaped(text) {
  gsub(/\\/, "\\e", text)
  gsub(/-/, "\\-", text)
  return text ~ /^[.']/ ? "\\&" text : text
}

function begin(title) {
  section = title
  body = body ".SH " toupper(title == "Positionals" ? "Operands" : title) "\n"
}

# CLI11 puts these after an option's name. They read better after its description.
function end_item() {
  sub(/^REQUIRED/, "Required.", remark)
  if (remark != "") body = body ".br\n" escaped(remark) "\n"
  remark = ""
}

function begin_item(line,    term, text) {
  end_item()
  sub(/^ +/, "", line)
  term = line
  if (match(line, /  +/) || match(line, / [A-Z][a-z]+ /)) {
    term = substr(line, 1, RSTART - 1)
    text = substr(line, RSTART)
    sub(/^ +/, "", text)
  }
  if (match(term, / (REQUIRED|Needs:|Excludes:)/)) {
    remark = substr(term, RSTART + 1)
    term = substr(term, 1, RSTART - 1)
  }
  gsub(/, ?/, ", ", term)
  body = body ".TP\n.B " escaped(term) "\n" (text == "" ? "" : escaped(text) "\n")
}

/^$/ { end_item(); next }
/^Usage: / { usage = substr($0, 8); next }
/^[A-Z][a-z]+:$/ { begin(substr($0, 1, length($0) - 1)); next }
/^Exit status: / { begin("Exit status"); body = body escaped(substr($0, 14)) "\n"; next }
section == "" { description = description (description == "" ? "" : " ") $0; next }
section == "Examples" { sub(/^ +/, ""); body = body ".PP\n" escaped($0) "\n"; next }
/^        / { sub(/^ +/, ""); body = body escaped($0) "\n"; next }
{ begin_item($0) }

END {
  end_item()
  summary = description
  sub(/\.( .*)?$/, "", summary)
  print ".TH " escaped(toupper(page)) " 1 " date " \"Quantscope " version "\""
  print ".nh\n.ad l"
  print ".SH NAME\n" escaped(page) " \\- " escaped(tolower(substr(summary, 1, 1)) substr(summary, 2))
  print ".SH SYNOPSIS\n" escaped(usage)
  sub(/\.?$/, ".", description)
  print ".SH DESCRIPTION\n" escaped(description)
  printf "%s.SH SEE ALSO\n", body
  count = split(related, pages, " ")
  for (i = 1; i <= count; i++) print ".BR " escaped(pages[i]) " (1)" (i < count ? "," : "")
  gsub(/\//, "/\\:", guide)
  print ".PP\nThe whole manual is in " guide "."
}
