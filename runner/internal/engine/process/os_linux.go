package process

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// ownExecutable is this very program, even after an upgrade has replaced its file.
func ownExecutable() (string, error) { return "/proc/self/exe", nil }

func memoryBytes() (int64, error) {
	var info unix.Sysinfo_t
	err := unix.Sysinfo(&info)
	return int64(info.Totalram) * int64(info.Unit), err
}

// adoptOrphans makes this process the parent of descendants that lose theirs.
// Where a sandbox forbids it, the marker still finds them.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = unix.SIGKILL }

// killGroupOnDeath has the kernel kill a process group when this process dies
// or calls release. Each end of a pipe is set to send its "ready" signal,
// made SIGKILL, to the group, so whichever closes first sets off the other.
func killGroupOnDeath(group int) (release func()) {
	var ends [2]int
	if unix.Pipe2(ends[:], unix.O_CLOEXEC) != nil {
		return func() {}
	}
	for _, fd := range ends {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETOWN, -group)
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETSIG, int(unix.SIGKILL))
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_ASYNC)
	}
	return func() { _, _ = unix.Close(ends[0]), unix.Close(ends[1]) }
}

func processes() ([]process, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	var all []process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// The fields are those of proc_pid_stat(5), counted from after the command's name.
		const state, parent, threads, start = 0, 1, 17, 19
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(fields) <= start || fields[state] == "Z" && fields[threads] == "1" {
			continue
		}
		p := process{identity: identity{pid: pid}}
		p.parent, _ = strconv.Atoi(fields[parent])
		p.birth, _ = strconv.ParseInt(fields[start], 10, 64)
		all = append(all, p)
	}
	return all, nil
}

func environOf(pid int) []byte {
	environ, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
	return environ
}
