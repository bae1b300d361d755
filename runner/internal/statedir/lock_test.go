package statedir

import (
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

func TestNobodyTakesANewLockFromItsMaker(t *testing.T) {
	d := Dir(t.TempDir())
	var done atomic.Bool
	var rival sync.WaitGroup
	defer rival.Wait()
	defer done.Store(true)
	// Like a command that looks for orphans, it tries only a file that exists.
	rival.Go(func() {
		for !done.Load() {
			if file, err := os.Open(d.LockPath("1run")); err == nil {
				_ = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
				_ = file.Close()
			}
		}
	})
	for i := range 1000 {
		lock, err := d.Lock("1run")
		if err != nil {
			t.Fatalf("new lock %d: %v", i, err)
		}
		d.Retire("1run")
		_ = lock.Close()
	}
}
