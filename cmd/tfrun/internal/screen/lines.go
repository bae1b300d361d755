package screen

import (
	"bytes"
	"slices"
	"time"

	"github.com/tfrun/tfrun/runner"
)

const (
	// maxLine is where a line that never ends is cut, to bound memory.
	maxLine = 1 << 20
	// redrawInterval is how often a progress bar earns a line of its own.
	redrawInterval = time.Second
)

// lines puts pieces of output together into whole lines. Of a line that a
// program redraws with \r, it gives the last state, and one now and then before.
type lines struct {
	emit    func(source string, line []byte)
	streams map[streamKey]*partialLine
	order   []streamKey
}

type streamKey struct {
	source string
	stderr bool
}

type partialLine struct {
	attempt int
	text    []byte
	// shown is the state of a progress bar that was given last.
	shown   []byte
	shownAt time.Time
}

func newLines(emit func(source string, line []byte)) *lines {
	return &lines{emit: emit, streams: map[streamKey]*partialLine{}}
}

func (l *lines) add(o runner.Output) {
	key := streamKey{o.Source, o.Stderr}
	p := l.streams[key]
	if p == nil {
		p = &partialLine{}
		l.streams[key], l.order = p, append(l.order, key)
	}
	if p.attempt != o.Attempt {
		l.finish(key)
		p.attempt = o.Attempt
	}

	p.text = append(p.text, o.Text...)
	if bytes.HasSuffix(p.text, []byte("\n")) || len(p.text) >= maxLine {
		l.finish(key)
		return
	}
	if !bytes.ContainsRune(o.Text, '\r') {
		return
	}
	// Only a state that is followed by a \r is sure to be whole.
	end := bytes.LastIndexByte(p.text, '\r')
	whole := lastState(p.text[:end])
	if len(whole) > 0 && o.Time.Sub(p.shownAt) >= redrawInterval && !bytes.Equal(whole, p.shown) {
		p.shown, p.shownAt = bytes.Clone(whole), o.Time
		l.emit(key.source, whole)
	}
	p.text = slices.Concat(whole, p.text[end:])
}

func (l *lines) finish(key streamKey) {
	p := l.streams[key]
	if state := lastState(p.text); len(p.text) > 0 && (p.shown == nil || !bytes.Equal(state, p.shown)) {
		l.emit(key.source, state)
	}
	p.text, p.shown = p.text[:0], nil
}

// close gives the lines that never got their newline.
func (l *lines) close() {
	for _, key := range l.order {
		l.finish(key)
	}
}

// lastState is what a terminal would be left showing of a line.
func lastState(line []byte) []byte {
	line = bytes.TrimRight(line, "\r\n")
	return line[bytes.LastIndexByte(line, '\r')+1:]
}
