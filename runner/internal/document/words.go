package document

import (
	"strconv"
	"strings"

	"github.com/xrash/smetrics"
)

// maxEcho bounds how much of the user's text a message repeats.
const maxEcho = 100

// Quote makes the user's text fit for a message.
func Quote(text string) string { return strconv.Quote(shorten(text)) }

func shorten(text string) string {
	if len(text) <= maxEcho {
		return text
	}
	return strings.ToValidUTF8(text[:maxEcho], "") + "..."
}

// Closest gives the choice that word is most likely a misspelling of, or "".
func Closest(word string, choices []string) string {
	word = strings.ToLower(word)
	best, bestDistance := "", min(1+len(word)/4, 3)+1
	for _, choice := range choices {
		// The difference in length is a lower bound, which spares the work on long text.
		if max(len(word)-len(choice), len(choice)-len(word)) >= bestDistance {
			continue
		}
		if distance := smetrics.WagnerFischer(word, strings.ToLower(choice), 1, 1, 1); distance < bestDistance {
			best, bestDistance = choice, distance
		}
	}
	return best
}
