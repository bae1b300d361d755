// Package logfile stores one output stream of one container.
//
// A file is a list of frames, one a line:
//
//	<Unix time in nanoseconds> <F|P> <text>
//
// F marks text that ended with a newline, and P a part of a longer line. The
// file is its own resume point: after a crash, Writer.Last says where it ends.
package logfile

import (
	"bytes"
	"strconv"
	"time"
)

// MaxFrame bounds a frame's text, and so the memory of readers and writers.
const MaxFrame = 64 << 10

// maxRecord leaves room for a frame's stamp and flag.
const maxRecord = MaxFrame + 32

// Frame is a line, or a part of one.
type Frame struct {
	Time time.Time
	Text []byte // ends with a newline where the line does
}

func appendRecord(dst []byte, at time.Time, text []byte) []byte {
	dst = strconv.AppendInt(dst, at.UnixNano(), 10)
	if bytes.HasSuffix(text, []byte("\n")) {
		return append(append(dst, " F "...), text...)
	}
	return append(append(append(dst, " P "...), text...), '\n')
}

// parseRecord reads one record, given with its newline.
func parseRecord(record []byte) (Frame, bool) {
	stamp, rest, _ := bytes.Cut(record, []byte(" "))
	nanos, err := strconv.ParseInt(string(stamp), 10, 64)
	if err != nil || len(rest) < len("F \n") || rest[0] != 'F' && rest[0] != 'P' || rest[1] != ' ' {
		return Frame{}, false
	}
	text := rest[2:]
	if rest[0] == 'P' {
		text = text[:len(text)-1]
	}
	return Frame{Time: time.Unix(0, nanos), Text: text}, true
}
