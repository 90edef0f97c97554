package backend

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// isPage reports whether a body was made for a browser, as a login page or a bot
// filter's challenge is, or by a PHP script that died. Content-Type cannot tell:
// PHP, Flask and Express label every string text/html.
func isPage(body string) bool {
	body = strings.TrimSpace(strings.TrimPrefix(body, "\uFEFF"))
	warnings := phpWarnings.FindString(body)
	rest := body[len(warnings):]
	markup := strings.HasPrefix(rest, "<") || warnings != "" && !json.Valid([]byte(rest))
	return markup && isDocument(rest) || isPHPError(body)
}

const phpWarning = `(?:Warning|Notice|Deprecated|Strict Standards)`

// phpWarnings matches what PHP prints, as HTML or as plain text, before the output of a script that goes on.
var phpWarnings = regexp.MustCompile(`(?s)^(?:(?:<br />\s*<b>` + phpWarning + `</b>:.*?<br />|(?:PHP )?` + phpWarning + `: .*? on line \d+)\s*)+`)

// documentOpeners are the elements that come first in a document, which may
// leave out the tags of its html, head and body.
var documentOpeners = []atom.Atom{
	atom.Html, atom.Head, atom.Body, atom.Frameset,
	atom.Title, atom.Meta, atom.Base, atom.Link, atom.Style, atom.Script, atom.Noscript,
}

// isDocument tells an HTML document from a fragment and from XML.
func isDocument(body string) bool {
	tokens, first := html.NewTokenizer(strings.NewReader(body)), true
	for tokens.Next() != html.ErrorToken {
		switch token := tokens.Token(); {
		case token.Type == html.CommentToken, token.Type == html.TextToken: // An XML declaration counts as a comment.
		case token.Type == html.DoctypeToken:
			root := strings.Fields(token.Data)
			return len(root) > 0 && strings.EqualFold(root[0], "html")
		case first && token.DataAtom == 0: // HTML has no such element.
			return false
		case first && slices.Contains(documentOpeners, token.DataAtom):
			return true
		case token.DataAtom == atom.Html: // Stray markup came before the document.
			return true
		default:
			first = false
		}
	}
	return false
}

const phpFailure = `(?:Fatal|Parse|Recoverable fatal) error`

// phpError matches what PHP prints when a script dies: as HTML, through Xdebug,
// or as plain text. It follows whatever the script had printed, under status 200.
var phpError = regexp.MustCompile(`<b>` + phpFailure + `</b>:` +
	`|\( ! \)</span> ` + phpFailure + `:` +
	`|(?m:^)(?:PHP )?` + phpFailure + `: (?s:.*) on line \d`)

// isPHPError spares valid JSON, which can only be quoting an error.
func isPHPError(body string) bool {
	return strings.Contains(body, " error") && phpError.MatchString(body) && !json.Valid([]byte(body))
}
