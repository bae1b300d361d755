//go:build killpoints

package killpoint

import (
	"os"
	"strconv"
	"sync/atomic"
	"syscall"
)

var passed atomic.Int64

// Around marks the moment before a step, and returns a function that marks the
// moment after. At the mark whose number is $TFRUN_KILL_AT, the process writes
// the mark's name to $TFRUN_KILL_FILE and kills itself, unless that file exists.
func Around(step string) func() {
	mark("before " + step)
	return func() { mark("after " + step) }
}

func mark(name string) {
	if strconv.FormatInt(passed.Add(1), 10) != os.Getenv("TFRUN_KILL_AT") {
		return
	}
	if file, err := os.OpenFile(os.Getenv("TFRUN_KILL_FILE"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_, _ = file.WriteString(name)
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
}
