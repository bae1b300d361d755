package docker

import (
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"path"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// tree is a directory on the daemon's machine, seen through a helper.
type tree struct {
	engine *Engine
	root   string
	// helper is also the directory at which it mounts root. It is random, so that
	// no link can lead out of the tree and seem to come back in.
	helper string
	// absoluteLinks accepts links that name root by its real path.
	absoluteLinks bool
	mode          fs.FileMode // of new directories; 0: the root's
	group         int
}

func (e *Engine) newTree(root string) *tree {
	return &tree{engine: e, root: root, helper: "tfrun-helper-" + rand.Text()}
}

func (t *tree) top() string { return "/" + t.helper }

// ensureSubPath makes sub a directory under root, unless it exists.
func (e *Engine) ensureSubPath(ctx context.Context, run string, m engine.Mount, root, sub string) error {
	t := e.newTree(root)
	if t.absoluteLinks = m.Volume == nil; m.Volume != nil {
		t.group = m.Volume.Group
	}
	return t.ensure(ctx, run, container.HostConfig{Mounts: []mount.Mount{bindMount(root, t.top(), false)}}, sub)
}

// makeHostDirs makes the host paths that ask for it.
func (e *Engine) makeHostDirs(ctx context.Context, run string, mounts []engine.Mount) error {
	for _, m := range mounts {
		if m.Volume != nil || !m.MakeDir {
			continue
		}
		// The daemon makes the source of a Bind, which can't have a colon.
		dir := path.Clean(m.HostPath)
		root := dir
		for strings.Contains(root, ":") {
			root = path.Dir(root)
		}
		rest, _ := below(root, dir)
		t := e.newTree(root)
		t.absoluteLinks, t.mode = true, 0o755
		if err := t.ensure(ctx, run, container.HostConfig{Binds: []string{root + ":" + t.top()}}, rest); err != nil {
			return fmt.Errorf("making the directory %s: %w", dir, err)
		}
	}
	return nil
}

func (t *tree) ensure(ctx context.Context, run string, mounts container.HostConfig, sub string) error {
	var walkErr error
	err := t.engine.withHelper(ctx, run, t.helper, mounts, func() error {
		walkErr = t.walk(ctx, sub)
		return nil // this helper marks nothing, so it goes either way
	})
	if walkErr != nil {
		return walkErr
	}
	return err
}

// walk follows sub one name at a time, checks each link, and makes what is missing.
func (t *tree) walk(ctx context.Context, sub string) error {
	top, err := t.engine.api.ContainerStatPath(ctx, t.helper, t.top())
	if err != nil {
		return err
	}
	if t.mode == 0 {
		t.mode = top.Mode
	}
	dir, names := t.top(), pathNames(sub)
	for links := 0; len(names) > 0; {
		next := path.Join(dir, names[0])
		found, err := t.engine.api.ContainerStatPath(ctx, t.helper, next)
		switch {
		case cerrdefs.IsNotFound(err):
			return t.makeDirs(ctx, dir, names)
		case err != nil:
			return fmt.Errorf("looking for the subPath %q: %w", sub, err)
		case found.Mode&fs.ModeSymlink == 0:
			dir, names = next, names[1:]
			continue
		}
		// The daemon gives a link's final target, as an absolute path in the helper.
		target, inside := below(t.top(), found.LinkTarget)
		if !inside && t.absoluteLinks {
			target, inside = below(t.root, found.LinkTarget)
		}
		if links++; !inside || links > 40 {
			return fmt.Errorf("the subPath %q has a link, %q, that leads out of its volume or in a circle", sub, names[0])
		}
		dir, names = t.top(), append(pathNames(target), names[1:]...)
	}
	return nil
}

func (t *tree) makeDirs(ctx context.Context, parent string, names []string) error {
	var entries []entry
	for i := range names {
		entries = append(entries, directory(path.Join(names[:i+1]...), t.mode, t.group))
	}
	return t.engine.put(ctx, t.helper, parent, entries)
}

func pathNames(relative string) []string {
	if relative = path.Clean(relative); relative == "." {
		return nil
	}
	return strings.Split(relative, "/")
}
