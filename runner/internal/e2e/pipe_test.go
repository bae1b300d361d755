package e2e

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
)

// A flood is far more than a pipe or a terminal holds.
const (
	floodLines = 2000
	floodLine  = "the loss is falling, and this line goes on for long enough that a few thousand of its kind fill any buffer"
)

func flood() *replicaSpec {
	return role("Worker", 1, fmt.Sprintf("echo ready; await flood; yes '%s' | head -n %d", floodLine, floodLines))
}

// survivesFlood lets a flood begin, and checks that the job ends with all of it stored.
func (f *fixture) survivesFlood(job string) {
	f.Helper()
	f.mark("flood")
	f.ok("wait", job)
	f.equal("stored lines", strings.Count(f.ok("logs", job, "worker-0"), floodLine), floodLines)
}

// floodIntoPipe starts `up |`, and reads the first line.
func (f *fixture) floodIntoPipe() (*command, *os.File) {
	reader, writer, err := os.Pipe()
	f.must(err)
	f.Cleanup(func() { _ = reader.Close() })
	cmd := f.prepare(f.binary, "up", f.file(job("piped", flood())))
	cmd.Stdout = writer
	up := f.launch(cmd)
	f.must(writer.Close())
	line, _ := bufio.NewReader(reader).ReadString('\n')
	f.equal("the first line", line, "worker-0 | ready\n")
	return up, reader
}

func TestReaderThatLeavesStallsNothing(t *testing.T) {
	onBoth(t, func(f *fixture) {
		up, reader := f.floodIntoPipe()
		f.must(reader.Close())
		f.survivesFlood("piped")
		f.lacks(up.wait().stderr, "error", "panic")
	})
}

func TestReaderThatPausesStallsNothing(t *testing.T) {
	onBoth(t, func(f *fixture) {
		up, reader := f.floodIntoPipe()
		f.survivesFlood("piped")
		rest, err := io.ReadAll(reader)
		f.must(err)
		f.equal("lines read afterwards", strings.Count(string(rest), floodLine), floodLines)
		up.exits(0)
	})
}
