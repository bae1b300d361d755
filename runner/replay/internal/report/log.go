package report

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Log is the end of what an attempt printed.
type Log struct {
	// Source names where it is kept. FirstLine is the number of Lines[0] there, or 0.
	Source    string
	FirstLine int
	Lines     []string
}

const keptLines = 100

// NewLog keeps the last lines of a text, each as a terminal would have left it.
func NewLog(source string, firstLine int, text string) *Log {
	log := &Log{Source: source, FirstLine: firstLine}
	if text = strings.TrimRight(text, "\r\n"); text == "" {
		return log
	}
	lines := strings.Split(text, "\n")
	dropped := max(len(lines)-keptLines, 0)
	if firstLine > 0 {
		log.FirstLine += dropped
	}
	for _, line := range lines[dropped:] {
		line = strings.TrimRight(line, "\r")
		log.Lines = append(log.Lines, Plain(line[strings.LastIndexByte(line, '\r')+1:]))
	}
	return log
}

var control = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x{9f}\x{202a}-\x{202e}\x{2066}-\x{2069}]`)

// Plain drops colours and control characters.
func Plain(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	return control.ReplaceAllString(strings.ToValidUTF8(text, "\uFFFD"), "")
}

// LastWords is the line of a log that best says why its program died.
type LastWords struct {
	Text, Source string
	// LostPeer says that it is about a connection to a peer, and OwnError that it is some other error.
	LostPeer, OwnError bool
	// Time is zero unless the line has one.
	Time time.Time
}

var (
	lostConnection = regexp.MustCompile(`(?i)connection (refused|reset|closed|timed out|aborted|lost)|(failed|unable) to connect|could not connect|can't connect|` +
		`lost (the )?connection|socket (closed|timeout|has timed out)|broken ?pipe|no route to host|Connection(Refused|Reset)Error|UnavailableError|UNAVAILABLE:|` +
		`Dist(Network|Store)Error|remote process exited|ncclRemoteError|collective operation timeout|NCCL communicator was aborted|` +
		`Rendezvous(Connection|Timeout|Closed)Error|heartbeat timeout|barrier timed out|timed out (waiting|after)|waiting for master|` +
		`name or service not known|bad address|peer (is down|died|disconnected|closed)`)
	// elsewhere marks a connection to something that is no replica.
	elsewhere = regexp.MustCompile(`(?i)\b(https|s3|gs)://|HTTPS?ConnectionPool|urlopen|redis|postgres|psycopg|mysql|mongo`)
	errorLine = regexp.MustCompile(`\w(Error|Exception)\b|(?i:\b(error|fatal|panic|segmentation fault|out of memory)\b)|what\(\):`)
	// wrapper is how launchers and stack traces report an error that is printed elsewhere.
	wrapper = regexp.MustCompile(`ChildFailedError|elastic[./]|error_file|traceback ?:|terminate called|Exception raised from|frame #\d|Fatal Python error: Aborted|` +
		`During handling of|direct cause of|Error Message Summary|^(\S+Z )?\s+(File "|raise )`)
	lineTime = regexp.MustCompile(`^\[?(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)[.,](\d+)(Z|[+-]\d\d:\d\d)?`)
)

// LastWords looks for the last error. A complaint about a connection that
// ordinary output follows was got over, as is usual while peers start.
func (l *Log) LastWords() (words LastWords) {
	if l == nil || len(l.Lines) == 0 {
		return words
	}
	const nearEnd = 2
	last := len(l.Lines) - 1
	chosen := last
	for i, line := range slices.Backward(l.Lines) {
		isError := errorLine.MatchString(line) && !wrapper.MatchString(line)
		words.LostPeer = (isError || last-i < nearEnd) && lostConnection.MatchString(line) && !elsewhere.MatchString(line)
		if words.OwnError = isError && !words.LostPeer; isError || words.LostPeer {
			chosen = i
			break
		}
	}
	words.Text, words.Source = strings.TrimSpace(l.Lines[chosen]), l.Source
	if l.FirstLine > 0 {
		words.Source = fmt.Sprintf("%s:%d", l.Source, l.FirstLine+chosen)
	}
	if m := lineTime.FindStringSubmatch(words.Text); m != nil {
		zone := m[4]
		if zone == "" {
			zone = "Z"
		}
		words.Time, _ = time.Parse(time.RFC3339, m[1]+"T"+m[2]+"."+m[3]+zone)
	}
	return words
}

// LastWords of an attempt that was killed are not why it died.
func (a *Attempt) LastWords() LastWords {
	const sigkill, sigsegv = 137, 139
	words := a.Log.LastWords()
	if a.Reason != "Error" || a.ExitCode != nil && (*a.ExitCode == sigkill || *a.ExitCode == sigsegv) {
		return LastWords{}
	}
	return words
}

// AddConsequences says what became of each replica after the first failure.
func (r *Report) AddConsequences() {
	first := r.FirstFailure
	if first == nil {
		return
	}
	tied := map[string]bool{}
	for _, f := range first.TiedWith {
		tied[f.Replica] = true
	}
	for _, lane := range r.Replicas {
		a := lane.Final()
		if a == nil || r.FailedFirst(lane, a) || tied[lane.Name] || a.State == StateSucceeded && a.FinishedAt.Before(first.Time) {
			continue
		}
		entry := Entry{Time: a.FinishedAt, Replica: lane.Name, What: a.Ending(), Source: a.Source, Warning: a.State == StateFailed}
		if words := a.LastWords(); words.LostPeer {
			entry.What += ", having lost its connection to a peer"
			entry.Source, entry.Inferred = entry.Source+", "+words.Source, true
		} else if words.OwnError && lane.Name != first.Replica {
			entry.What += ", with an error of its own: " + words.Text
			entry.Source += ", " + words.Source
		}
		r.Consequences = append(r.Consequences, entry)
	}
}

// Final is the main container's last attempt, or any container's if that never started.
func (l *Lane) Final() (final *Attempt) {
	for _, a := range l.Attempts {
		if a.Main || final == nil || !final.Main {
			final = a
		}
	}
	return final
}
