// Package docker runs containers on a Docker Engine, through its API.
//
// It needs no file system in common with the daemon, and no registry for
// anything of its own.
package docker

import (
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/client"
	"golang.org/x/sync/semaphore"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// parallelism bounds the requests that one call has open at a time.
const parallelism = 8

// Engine is a handle on one Docker daemon.
type Engine struct {
	endpoint Endpoint
	link     Link      // nil unless the daemon is behind one
	ownLink  io.Closer // the link, if Close ends it
	dir      string
	api      *client.Client
	// fresh opens a connection for each request. A daemon that is shutting down
	// refuses new connections, but still answers on old ones.
	fresh       *client.Client
	pullSilence time.Duration
	// ending bounds kills and removals. When many containers leave a network at
	// once, the daemon can lose count of them, and then never removes it.
	ending *semaphore.Weighted

	info atomic.Pointer[description]
	// describing lets callers share one request for it.
	describing *semaphore.Weighted
	// sameClock spares asking for a description only for the time in it.
	sameClock atomic.Bool
	// filesApart is set once the daemon has failed to see a file in dir.
	filesApart atomic.Bool
	locks      sync.Map // of *sync.Mutex, by the name of what is being changed
	seen       observations
	activity   activity
}

var _ engine.Engine = (*Engine)(nil)

// Open returns a handle without contacting the daemon. dir is a private scratch
// directory, made on demand; it may be empty if no container will be created.
func Open(endpoint Endpoint, dir string) (*Engine, error) {
	if strings.HasPrefix(endpoint.Host, "ssh://") {
		return openSSH(endpoint)
	}
	return newEngine(endpoint, nil, dir)
}

func newEngine(endpoint Endpoint, link Link, dir string) (*Engine, error) {
	api, err := endpoint.connect(link, true)
	if err != nil {
		return nil, err
	}
	fresh, err := endpoint.connect(link, false)
	if err != nil {
		return nil, err
	}
	return &Engine{
		endpoint: endpoint, link: link, dir: dir, api: api, fresh: fresh,
		pullSilence: 2 * time.Minute, ending: semaphore.NewWeighted(parallelism), describing: semaphore.NewWeighted(1),
	}, nil
}

// Close drops idle connections. Containers keep running.
func (e *Engine) Close() error {
	err := e.api.Close()
	if e.ownLink != nil {
		err = errors.Join(err, e.ownLink.Close())
	}
	return err
}

// lock serialises this process's changes to one named thing.
func (e *Engine) lock(name string) (unlock func()) {
	entry, _ := e.locks.LoadOrStore(name, new(sync.Mutex))
	mu := entry.(*sync.Mutex)
	mu.Lock()
	return mu.Unlock
}

func labelled(key, value string) filters.Args {
	return filters.NewArgs(filters.Arg("label", key+"="+value))
}

// below reports whether path is dir or inside it, and returns the rest of it.
// Both are clean and absolute.
func below(dir, path string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
	return strings.TrimSuffix(rest, "/"), ok
}
