package capture

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func silentPace(t *testing.T, paths ...string) *Pace {
	p := NewPace(paths...)
	t.Cleanup(p.Stop)
	for range looksBeforeWatching + 1 {
		p.Next()
	}
	return p
}

func pauseOf(p *Pace) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.pause
}

func TestAChangeWakesEverySilentPace(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "log")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	stopped := silentPace(t, dir)
	paces := []*Pace{silentPace(t, file), silentPace(t, dir), silentPace(t, t.TempDir(), dir+"/")}
	stopped.Stop()
	for i, p := range paces {
		if pauseOf(p) != watchedPoll {
			t.Fatalf("silent pace %d looks every %s", i, pauseOf(p))
		}
		p.timer.Stop() // so that only a report can make it fire
	}
	if err := os.WriteFile(file, []byte("line"), 0o600); err != nil {
		t.Fatal(err)
	}
	for i, p := range paces {
		select {
		case <-p.timer.C:
		case <-time.After(time.Minute):
			t.Fatalf("pace %d missed the write", i)
		}
		if p.Next(); pauseOf(p) != minPoll {
			t.Errorf("after a write, pace %d looks every %s", i, pauseOf(p))
		}
	}
	if left := watches.watcher.WatchList(); len(left) > 0 {
		t.Errorf("%q are still watched", left)
	}
}

func TestWhatCannotBeWatchedIsPolled(t *testing.T) {
	p := silentPace(t, t.TempDir(), filepath.Join(t.TempDir(), "absent"))
	if left := watches.watcher.WatchList(); pauseOf(p) != maxPoll || len(left) > 0 {
		t.Errorf("it looks every %s, and %q are watched", pauseOf(p), left)
	}
}
