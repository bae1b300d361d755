package ssh

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

const (
	maxWords = 30 // lines
	maxLine  = 4 << 10
)

var (
	dialLine    = regexp.MustCompile(`^debug1: channel_connect_stdio_fwd:? (\S+)$`)
	channelLine = regexp.MustCompile(`^(?:debug1: )?channel (\d+): (new|open failed: )(.*)`)
	chatter     = regexp.MustCompile(`^(debug\d|OpenSSH_|Authenticated |Transferred: |Bytes per second|Warning: Permanently added|\*\* |@+$|$)`)
)

// journal reads a master's stderr. The reason why a forwarded connection
// failed is told only there, and only debug lines say which connection it was.
type journal struct {
	mu       sync.Mutex
	loggedIn bool
	partial  []byte
	lines    []string
	dialled  string            // the address of the channel that ssh announces next
	channels map[string]string // addresses by channel number; "" for the Docker socket
	reasons  map[string]reason // the last, by address
	count    int
}

type reason struct {
	text   string
	number int // its place among all
}

func newJournal() *journal {
	return &journal{channels: map[string]string{}, reasons: map[string]reason{}}
}

func (j *journal) Write(data []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.partial = append(j.partial, data...)
	for {
		line, rest, found := bytes.Cut(j.partial, []byte("\n"))
		if !found && len(line) < maxLine {
			return len(data), nil
		}
		j.read(printable(string(line)))
		j.partial = rest
	}
}

func (j *journal) read(line string) {
	dial, channel := dialLine.FindStringSubmatch(line), channelLine.FindStringSubmatch(line)
	switch {
	case dial != nil:
		j.dialled = dial[1]
	case channel != nil && channel[2] == "new":
		j.channels[channel[1]], j.dialled = j.dialled, ""
	case channel != nil && j.loggedIn: // before that, it is a jump host's reason for a failed login
		j.count++
		j.reasons[j.channels[channel[1]]] = reason{channel[3], j.count}
	case strings.HasPrefix(line, "debug1: Entering interactive session"):
		j.loggedIn, j.lines = true, nil // a server's banner says nothing of a later drop
	case !chatter.MatchString(line):
		j.lines = append(j.lines[max(0, len(j.lines)-maxWords):], strings.Trim(line, "@ "))
	}
}

// words is what ssh has lately said for people to read.
func (j *journal) words() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.lines)
}

// expect returns a function that gives the reason of a failure, from now on,
// to connect to that address. It is empty until ssh has told of one.
func (j *journal) expect(address string) func() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	before := j.count
	return func() string {
		j.mu.Lock()
		defer j.mu.Unlock()
		if r := j.reasons[address]; r.number > before {
			return r.text
		}
		return ""
	}
}

// printable keeps a node's text from controlling the terminal.
func printable(text string) string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text))
}
