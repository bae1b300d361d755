package process

import (
	"bytes"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// killPatience bounds the wait for killed processes, since one that is stuck
// in a driver or on a dead file server never goes.
const killPatience = 30 * time.Second

// process is a process that has not ended.
type process struct {
	identity
	parent int
}

// identity tells a process from a later one with the same PID.
type identity struct {
	pid   int
	birth int64
}

func (p process) hasEnv(entry string) bool {
	return entry != "" && bytes.Contains(environOf(p.pid), []byte(entry+"\x00"))
}

// killAll kills the processes that match, with their descendants, and waits until they are gone.
func killAll(match func(process) bool) error {
	doomed := map[identity]bool{}
	deadline := time.Now().Add(killPatience)
	// One look can miss a daemon that forks and exits during it.
	for quietLooks := 0; quietLooks < 2 && time.Now().Before(deadline); {
		all, err := processes()
		if err != nil {
			return err
		}
		children := map[int][]process{}
		var queue []process
		for _, p := range all {
			switch {
			case p.pid == os.Getpid():
			// A dying process loses its environment before it frees its ports.
			case doomed[p.identity] || match(p):
				queue = append(queue, p)
			default:
				children[p.parent] = append(children[p.parent], p)
			}
		}
		killed := false
		for i := 0; i < len(queue); i++ {
			p := queue[i]
			queue = append(queue, children[p.pid]...)
			doomed[p.identity] = true
			killed = unix.Kill(p.pid, unix.SIGKILL) == nil || killed
		}
		quietLooks++
		if killed {
			quietLooks = 0
			time.Sleep(retryPause)
		}
	}
	return nil
}
