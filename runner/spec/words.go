package spec

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/tfrun/tfrun/runner/internal/document"
)

func suggest(closest, otherwise string) string {
	if closest == "" {
		return otherwise
	}
	return "did you mean " + quote(closest) + "?"
}

// either reads like "a, b or c".
func either(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}

// listed quotes the first few of some words.
func listed(words []string) string {
	const most = 8
	var quoted []string
	for _, word := range words[:min(len(words), most)] {
		quoted = append(quoted, quote(word))
	}
	if len(words) > most {
		quoted = append(quoted, "and more")
	}
	return cmp.Or(strings.Join(quoted, ", "), "none")
}

func quote[T ~string](text T) string { return document.Quote(string(text)) }

// printable escapes whatever a terminal would act on.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
