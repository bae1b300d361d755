package process

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	shells = []string{"sh", "ash", "bash", "dash", "ksh", "zsh"}
	// plainWord means the same to a shell in any position, quoted or not.
	plainWord    = regexp.MustCompile(`^[\pL\pN_./@%+=:,-]+$`)
	doubleQuoted = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "`", "\\`")
	singleQuoted = strings.NewReplacer(`'`, `'\''`)
)

// scriptIndex finds the script of a command line like `bash -ec SCRIPT`, or returns -1.
func scriptIndex(args []string) int {
	shell := slices.IndexFunc(args, func(arg string) bool { return slices.Contains(shells, filepath.Base(arg)) })
	if shell < 0 {
		return -1
	}
	inline := false
	for i := shell + 1; i < len(args); i++ {
		switch arg := args[i]; {
		case strings.HasPrefix(arg, "--"):
		case strings.HasPrefix(arg, "-") || strings.HasPrefix(arg, "+"):
			inline = inline || strings.Contains(arg, "c")
			if endsWithAny(arg, "oO") {
				i++ // the option's name, as in -o pipefail
			}
		case inline:
			return i
		default:
			return -1
		}
	}
	return -1
}

// quoteAfter spells text so that a shell which has read script takes it
// literally. It gives up where the quoting in force can't be told.
func quoteAfter(script, text string) (string, bool) {
	if plainWord.MatchString(text) {
		return text, true
	}
	open := []byte{'('} // the quotes and parentheses that are open, innermost last
	for i := 0; i < len(script); i++ {
		char, inside, rest := script[i], open[len(open)-1], script[i:]
		switch {
		case inside == '\'' && char != '\'':
		case char == '\\':
			i++
		case char == inside && inside != '(', char == ')' && inside == '(' && len(open) > 1:
			open = open[:len(open)-1]
		case char == '`':
			return "", false
		case strings.HasPrefix(rest, "$("):
			open = append(open, '(')
			i++
		case inside == '"':
		case strings.HasPrefix(rest, "<<"), strings.HasPrefix(rest, "$'"):
			return "", false
		case char == '\'', char == '"', char == '(':
			open = append(open, char)
		case char == '#' && (i == 0 || endsWithAny(script[:i], " \t\n;")):
			end := strings.IndexByte(rest, '\n')
			if end < 0 {
				return strings.ReplaceAll(text, "\n", " "), true
			}
			i += end
		}
	}
	switch open[len(open)-1] {
	case '\'':
		return singleQuoted.Replace(text), true
	case '"':
		return doubleQuoted.Replace(text), true
	}
	return "'" + singleQuoted.Replace(text) + "'", true
}
