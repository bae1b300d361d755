package process

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func ownExecutable() (string, error) { return os.Executable() }

func memoryBytes() (int64, error) {
	size, err := unix.SysctlUint64("hw.memsize")
	return int64(size), err
}

// macOS can neither adopt orphans nor tie a process to its parent's life. The
// marker finds them instead: at the exit, or at the first List after a shim's death.

func adoptOrphans() {}

func dieWithParent(*syscall.SysProcAttr) {}

func killGroupOnDeath(int) (release func()) { return func() {} }

func processes() ([]process, error) {
	const zombie = 5 // SZOMB in sys/proc.h
	infos, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	if err != nil {
		return nil, err
	}
	var all []process
	for i := range infos {
		if info := &infos[i]; info.Proc.P_stat != zombie && info.Proc.P_pid > 0 {
			id := identity{pid: int(info.Proc.P_pid), birth: info.Proc.P_starttime.Nano()}
			all = append(all, process{identity: id, parent: int(info.Eproc.Ppid)})
		}
	}
	return all, nil
}

// environOf gives the arguments too, which does no harm.
func environOf(pid int) []byte {
	environ, _ := unix.SysctlRaw("kern.procargs2", pid)
	return environ
}
