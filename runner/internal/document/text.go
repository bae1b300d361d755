package document

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

const byteOrderMark = "\uFEFF"

// toUTF8 undoes the ways that editors and shells save text. Bytes that aren't
// UTF-8 are replaced, and badLine is the first line that had any.
func toUTF8(data []byte) (text []byte, badLine int) {
	if order, ok := utf16Order(data); ok {
		if decoded, err := unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder().Bytes(data); err == nil {
			data = decoded
		}
	}
	text = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	text = bytes.TrimPrefix(text, []byte(byteOrderMark))
	// Files joined with cat have a mark each.
	text = bytes.ReplaceAll(text, []byte("\n"+byteOrderMark), []byte("\n"))
	for line := range bytes.Lines(text) {
		badLine++
		if !utf8.Valid(line) {
			return bytes.ToValidUTF8(text, []byte(string(utf8.RuneError))), badLine
		}
	}
	return text, 0
}

// utf16Order needs no byte order mark, because a manifest begins with an ASCII character.
func utf16Order(data []byte) (order unicode.Endianness, isUTF16 bool) {
	switch {
	case len(data) < 2:
		return order, false
	case data[0] == 0xFF && data[1] == 0xFE, data[0] != 0 && data[1] == 0:
		return unicode.LittleEndian, true
	case data[0] == 0xFE && data[1] == 0xFF, data[0] == 0 && data[1] != 0:
		return unicode.BigEndian, true
	}
	return order, false
}

// checkCharacters finds control characters, for which the YAML parser gives no line.
func checkCharacters(text []byte) *Error {
	i := bytes.IndexFunc(text, func(r rune) bool { return r < ' ' && r != '\n' && r != '\t' })
	if i < 0 {
		return nil
	}
	return &Error{
		Line:    1 + bytes.Count(text[:i], []byte("\n")),
		Message: fmt.Sprintf("has the control character 0x%02x; remove it, or check that this is a YAML or JSON file", text[i]),
	}
}

// Lines splits a plain text file, however it was saved.
func Lines(data []byte) []string {
	text, _ := toUTF8(data)
	return strings.Split(string(text), "\n")
}
