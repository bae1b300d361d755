package capture

import (
	"path/filepath"
	"slices"
	"sync"

	"github.com/fsnotify/fsnotify"
)

// watches is one for the process, since a user may have only about a hundred watchers.
var watches = watchList{paces: map[string][]*Pace{}}

// watchList quickens each pace when one of its paths changes.
type watchList struct {
	mu      sync.Mutex
	watcher *fsnotify.Watcher
	paces   map[string][]*Pace
}

// add reports whether the kernel could watch all of the pace's paths.
func (w *watchList) add(p *Pace) (ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.watcher == nil {
		watcher, err := fsnotify.NewWatcher()
		if err != nil {
			return false
		}
		w.watcher = watcher
		go w.report()
		go func() {
			for err := range watcher.Errors {
				_ = err // an event may be lost, which watchedPoll makes up for
			}
		}()
	}
	for _, path := range p.paths {
		if w.watcher.Add(path) != nil {
			w.forget(p)
			return false
		}
		w.paces[path] = append(w.paces[path], p)
	}
	return true
}

func (w *watchList) remove(p *Pace) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.forget(p)
}

func (w *watchList) forget(p *Pace) {
	for _, path := range p.paths {
		w.paces[path] = slices.DeleteFunc(w.paces[path], func(other *Pace) bool { return other == p })
		if len(w.paces[path]) == 0 {
			delete(w.paces, path)
			_ = w.watcher.Remove(path) // fails for a path that has gone, along with its watch
		}
	}
}

func (w *watchList) report() {
	for event := range w.watcher.Events {
		w.mu.Lock()
		paces := slices.Concat(w.paces[event.Name], w.paces[filepath.Dir(event.Name)])
		w.mu.Unlock()
		for _, p := range paces {
			p.Quicken()
		}
	}
}
