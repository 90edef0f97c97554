package ctl

import "regexp"

// An otherFormat is a kind of file that people take for JSON Lines. Its first
// two lines give it away; one alone may be merely bad.
type otherFormat struct {
	name          string
	first, second *regexp.Regexp // A missing second line is empty.
	advice        string
}

func (f *otherFormat) Error() string {
	return "the input looks like " + f.name + ", not one JSON object a line, so nothing was imported"
}

const splitArray = "Convert it: jq -c '.[]' FILE | orderctl import -"

var (
	anyLine  = regexp.MustCompile(``)
	noObject = regexp.MustCompile(`^($|[^{])`)

	otherFormats = []*otherFormat{
		{"gzip", regexp.MustCompile(`^\x1f\x{fffd}\x08`), anyLine, "Unpack it: gzip -dc FILE | orderctl import -"},
		{"a JSON array", regexp.MustCompile(`^\[\s*(\{|\{.*[^\]])?$`), anyLine, splitArray},
		{"a JSON array", regexp.MustCompile(`^\[\s*(\{.*)?\]$`), noObject, splitArray},
		{"pretty-printed JSON", regexp.MustCompile(`^\{(.*[^}],|.*[{\[])?$`), regexp.MustCompile(`^"`), "Convert it: jq -c . FILE | orderctl import -"},
		{
			"CSV", regexp.MustCompile(`^[\pL\w" .-]+[,;\t][^{]*$`), regexp.MustCompile(`^[^{]+[,;\t]`),
			`Convert each row to a line such as {"orderId": 1, "account": "ada"}.`,
		},
	}
)

func formatsStartingWith(line string) (formats []*otherFormat) {
	for _, format := range otherFormats {
		if format.first.MatchString(line) {
			formats = append(formats, format)
		}
	}
	return formats
}
