package screen

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

var (
	// control matches an escape sequence, or any control character but a tab or a newline.
	control   = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-Z\\^-~]|[\x00-\x08\x0b-\x1f\x7f-\x{9f}]`)
	rendition = regexp.MustCompile(`^\x1b\[[0-9;:]*m$`)
)

// Text makes anyone's text safe to show, by dropping control characters and escape sequences.
func Text(text string) string { return string(clean([]byte(text), false)) }

// oneLine is Text for a table's cell.
func oneLine(text string) string { return strings.Join(strings.Fields(Text(text)), " ") }

// clean is Text for bytes. With colour, it keeps colours, and ends them with the text.
func clean(text []byte, colour bool) []byte {
	if !slices.ContainsFunc(text, func(b byte) bool { return b < ' ' && b != '\t' && b != '\n' || b > '~' }) {
		return text
	}
	painted := false
	text = control.ReplaceAllFunc(bytes.ToValidUTF8(text, []byte(string(utf8.RuneError))), func(match []byte) []byte {
		if colour && rendition.Match(match) {
			painted = true
			return match
		}
		return nil
	})
	if painted {
		text = append(text, reset...)
	}
	return text
}
