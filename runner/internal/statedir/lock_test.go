package statedir

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
)

func TestNobodyTakesANewLockFromItsMaker(t *testing.T) {
	d := Dir(t.TempDir())
	var done atomic.Bool
	var adopters sync.WaitGroup
	defer adopters.Wait()
	defer done.Store(true)
	for range 4 {
		adopters.Go(func() {
			for !done.Load() {
				for _, id := range d.Locked() {
					if lock, err := d.Lock(id); err == nil {
						d.Retire(id)
						_ = lock.Close()
					}
				}
			}
		})
	}
	for i := range 2000 {
		lock, err := d.Lock(fmt.Sprint(i))
		if err != nil {
			t.Fatalf("new lock %d: %v", i, err)
		}
		d.Retire(fmt.Sprint(i))
		_ = lock.Close()
	}
}
