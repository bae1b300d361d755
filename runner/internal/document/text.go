package document

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

const byteOrderMark = "\uFEFF"

// toUTF8 undoes the ways that editors and shells save text. Bytes that aren't
// UTF-8 are replaced, and badLine is the first line that had any.
func toUTF8(data []byte) (text []byte, badLine int) {
	text = data
	if decoder := utf16Decoder(data); decoder != nil {
		if decoded, err := decoder.Bytes(data); err == nil {
			text = decoded
		}
	}
	text = bytes.TrimPrefix(text, []byte(byteOrderMark))
	// Files joined with cat have a mark each.
	for _, lineEnd := range []string{"\r\n", "\r", "\n" + byteOrderMark} {
		if bytes.Contains(text, []byte(lineEnd)) {
			text = bytes.ReplaceAll(text, []byte(lineEnd), []byte("\n"))
		}
	}
	for line := range bytes.Lines(text) {
		badLine++
		if !utf8.Valid(line) {
			return bytes.ToValidUTF8(text, []byte(string(utf8.RuneError))), badLine
		}
	}
	return text, 0
}

// AsUTF8 decodes a stream if it is UTF-16, and drops a byte order mark at its start.
func AsUTF8(stream *bufio.Reader) io.Reader {
	head, _ := stream.Peek(len(byteOrderMark)) // A shorter stream has none.
	if decoder := utf16Decoder(head); decoder != nil {
		return decoder.Reader(stream)
	}
	if string(head) == byteOrderMark {
		_, _ = stream.Discard(len(head)) // It is buffered.
	}
	return stream
}

// utf16Decoder is nil for other text. It needs no byte order mark, because a manifest begins with an ASCII character.
func utf16Decoder(head []byte) *encoding.Decoder {
	switch {
	case len(head) < 2:
	case head[0] == 0xFF && head[1] == 0xFE, head[0] != 0 && head[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder()
	case head[0] == 0xFE && head[1] == 0xFF, head[0] == 0 && head[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder()
	}
	return nil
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
