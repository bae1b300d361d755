package process

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// mount says where a path of the container is on this machine.
type mount struct{ Path, Source, SubPath string }

func (m mount) target() string { return filepath.Join(m.Source, m.SubPath) }

// mounts is sorted with the longest path first, so the first match is the right one.
type mounts []mount

func mountsOf(c engine.Container, dir string) mounts {
	var all mounts
	if c.MessagePath != "" {
		all = append(all, mount{
			Path:   filepath.Join("/", c.MessagePath),
			Source: filepath.Join(containerDir(dir, c.ID.Name()), messageFile),
		})
	}
	for _, m := range c.Mounts {
		source := m.HostPath
		if m.Volume != nil {
			source = volumeDir(dir, c.ID.Run, m.Volume.Name)
		}
		all = append(all, mount{Path: filepath.Join("/", m.Path), Source: source, SubPath: m.SubPath})
	}
	slices.SortStableFunc(all, func(a, b mount) int { return cmp.Compare(len(b.Path), len(a.Path)) })
	return all
}

// match finds the mount whose path starts text, followed by nothing, a slash or one of enders.
func (ms mounts) match(text, enders string) (mount, bool) {
	for _, m := range ms {
		rest, ok := strings.CutPrefix(text, m.Path)
		if ok && (rest == "" || rest[0] == '/' || strings.IndexByte(enders, rest[0]) >= 0) {
			return m, true
		}
	}
	return mount{}, false
}

// at finds the mount that a path is at or under.
func (ms mounts) at(path string) (mount, bool) { return ms.match(path, "") }

// prepare makes the directories that a start needs. That is left until then
// because an earlier container of the pod may make them, or put a link there.
func (c *container) prepare() error {
	for _, m := range c.Mounts {
		if m.SubPath == "" {
			continue
		}
		if err := makeSubPath(m); err != nil {
			return fmt.Errorf("subPath %q of the mount at %s: %w", m.SubPath, m.Path, err)
		}
	}
	for _, m := range c.Mounts {
		if strings.HasPrefix(c.WorkDir, m.target()+"/") {
			return os.MkdirAll(c.WorkDir, 0o755)
		}
	}
	return nil
}

func makeSubPath(m mount) error {
	root, err := os.OpenRoot(m.Source)
	if err != nil {
		return err
	}
	defer root.Close()
	if _, err = root.Stat(m.SubPath); errors.Is(err, fs.ErrNotExist) {
		return root.MkdirAll(m.SubPath, 0o755)
	}
	return err
}
