// Package docker runs containers on a Docker Engine, through its API.
//
// It needs no file system in common with the daemon, and no registry for
// anything of its own.
package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/system"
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

	info atomic.Pointer[system.Info]
	// sameClock spares asking for the time, for which the daemon runs several programs.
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
		pullSilence: 2 * time.Minute, ending: semaphore.NewWeighted(parallelism),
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

// Info describes the daemon's machine, which may be a virtual one.
func (e *Engine) Info(ctx context.Context) (_ engine.Info, err error) {
	ctx, done := e.within(ctx, quick)
	defer done(&err)
	info, err := e.readInfo(ctx, e.api)
	if err != nil {
		return engine.Info{}, err
	}
	if info.OSType != "linux" {
		return engine.Info{}, fmt.Errorf("the Docker daemon at %s runs %s containers; switch it to Linux containers", e.endpoint.Host, info.OSType)
	}
	result := engine.Info{
		Version:     info.ServerVersion,
		Arch:        cmp.Or(goArch[info.Architecture], info.Architecture),
		CPUs:        info.NCPU,
		MemoryBytes: info.MemTotal,
		Isolated:    true,
		Warnings:    droppedLimits(info),
	}
	if !e.endpoint.local() {
		// Cloned machines share a daemon id.
		result.Machine = info.ID + "/" + info.Name
	}
	return result, nil
}

// goArch has the kernel's names that Go spells otherwise.
var goArch = map[string]string{"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm", "i686": "386"}

func droppedLimits(info *system.Info) []string {
	var warnings []string
	if !info.MemoryLimit {
		warnings = append(warnings, "memory limits are not enforced: Docker has no memory cgroup on this machine")
	} else if !info.SwapLimit {
		warnings = append(warnings, "memory limits don't cover swap: the kernel does no swap accounting")
	}
	if !info.CPUCfsQuota {
		warnings = append(warnings, "CPU limits are not enforced: Docker has no CPU cgroup on this machine")
	}
	return warnings
}

func (e *Engine) readInfo(ctx context.Context, api *client.Client) (*system.Info, error) {
	asked := time.Now()
	info, err := api.Info(ctx)
	if err != nil {
		return nil, err
	}
	theirs := parseTime(info.SystemTime)
	e.sameClock.Store(e.endpoint.local() && theirs.After(asked) && theirs.Before(time.Now()))
	e.info.Store(&info)
	return &info, nil
}

// clock gives the daemon's time, over a new connection. So it fails for a daemon that is shutting down.
func (e *Engine) clock(ctx context.Context) (time.Time, error) {
	if e.sameClock.Load() {
		_, err := e.fresh.Ping(ctx)
		return time.Now(), err
	}
	info, err := e.readInfo(ctx, e.fresh)
	if err != nil {
		return time.Time{}, err
	}
	return parseTime(info.SystemTime), nil
}

// knownInfo is the daemon's latest description of itself, which is slow to get.
func (e *Engine) knownInfo(ctx context.Context) (*system.Info, error) {
	if info := e.info.Load(); info != nil {
		return info, nil
	}
	return e.readInfo(ctx, e.api)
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
