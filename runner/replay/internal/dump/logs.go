package dump

import (
	"bytes"
	"maps"
	"regexp"
	"slices"
)

// Log is the end of what one container printed.
type Log struct {
	// Namespace, Pod and Container are set where the content says so. Otherwise only the file's name can tell.
	Namespace, Pod, Container string
	// Source is where Tail begins.
	Source Source
	Tail   string
}

const tailBytes = 48 << 10

func (r *reader) addLog(log Log, text []byte) error {
	if cut := len(text) - tailBytes; cut > 0 {
		if end := bytes.IndexByte(text[cut:len(text)-1], '\n'); end >= 0 {
			cut += end + 1
		}
		log.Source.Line += bytes.Count(text[:cut], []byte("\n"))
		text = text[cut:]
	}
	log.Tail = string(text)
	r.dump.Logs = append(r.dump.Logs, &log)
	return r.spendParts(1)
}

// linePrefix is that of `kubectl logs --prefix`.
var linePrefix = regexp.MustCompile(`^\[pod/([^/\]]+)/([^/\]]+)\] `)

func (r *reader) addLogFile(name string, data []byte) error {
	if !linePrefix.Match(data[:min(len(data), 1024)]) {
		return r.addLog(Log{Source: Source{name, 1}}, data)
	}
	texts, firstLines, number := map[string][]byte{}, map[string]int{}, 0
	for line := range bytes.Lines(data) {
		number++
		if prefix := string(linePrefix.Find(line)); prefix != "" {
			if texts[prefix] = append(texts[prefix], line[len(prefix):]...); firstLines[prefix] == 0 {
				firstLines[prefix] = number
			}
		}
		if len(texts) > r.left.parts {
			return errTooManyParts
		}
	}
	for _, prefix := range slices.Sorted(maps.Keys(texts)) {
		match := linePrefix.FindStringSubmatch(prefix)
		if err := r.addLog(Log{Pod: match[1], Container: match[2], Source: Source{name, firstLines[prefix]}}, texts[prefix]); err != nil {
			return err
		}
	}
	return nil
}

const sectionMark = "==== START logs for "

// sectionStart is how `kubectl cluster-info dump` begins a log. Old releases name no container.
var sectionStart = regexp.MustCompile(`^==== START (logs for (?:container (\S+) of pod )?([^/\s]+)/(\S+) ====)\r?\n`)

// takeLogSections gives the text with blank lines in the place of the logs, and reports whether it had any.
func (r *reader) takeLogSections(name string, data []byte) (rest []byte, found bool, err error) {
	if !bytes.Contains(data, []byte(sectionMark)) {
		return data, false, nil
	}
	for number := 1; len(data) > 0; {
		length := bytes.IndexByte(data, '\n') + 1
		if length == 0 {
			length = len(data)
		}
		var match [][]byte
		if bytes.HasPrefix(data, []byte(sectionMark)) {
			match = sectionStart.FindSubmatch(data[:length])
		}
		if match == nil {
			rest, data, number = append(rest, data[:length]...), data[length:], number+1
			continue
		}
		// A log's last line need not end, so the closing mark may be in the middle of one.
		text, after, _ := bytes.Cut(data[length:], append([]byte("==== END "), match[1]...))
		log := Log{Container: string(match[2]), Namespace: string(match[3]), Pod: string(match[4]), Source: Source{name, number + 1}}
		if err := r.addLog(log, text); err != nil {
			return nil, false, err
		}
		lines := 1 + bytes.Count(text, []byte("\n"))
		rest, data, number, found = append(rest, bytes.Repeat([]byte("\n"), lines)...), after, number+lines, true
	}
	return rest, found, nil
}
