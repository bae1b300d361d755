//go:build linux

package containerd

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/containerd/containerd/v2/pkg/identifiers"
	"golang.org/x/sys/unix"
)

// runtimeRoot is in memory, so that a full disk hides no exit, and it is the
// same for every store, so that any can remove what another has left.
const runtimeRoot = "/run/tfrun"

var notAlphanumeric = regexp.MustCompile(`[^A-Za-z0-9]+`)

// key turns any name into one that containerd accepts, and that is one element
// of a path. A name that is such already stays as it is.
func key(name string) string {
	if identifiers.Validate(name) == nil {
		return name
	}
	readable := notAlphanumeric.ReplaceAllString(name, "-")
	readable = strings.Trim(readable[:min(len(readable), 60)], "-")
	return strings.TrimPrefix(fmt.Sprintf("%s-%.6x", readable, sha256.Sum256([]byte(name))), "-")
}

// A slot is the directory in runtimeRoot of one container, pod or volume. All
// that is mounted for it is mounted on an entry of its pins.
type slot string

// The kinds of slot.
const (
	containerSlots = "containers"
	podSlots       = "pods"
	volumeSlots    = "volumes"
)

func runDir(run string) string { return filepath.Join(runtimeRoot, key(run)) }

func slotOf(run, kind, name string) slot { return slot(filepath.Join(runDir(run), kind, key(name))) }

func slotsOf(run, kind string) (all []slot) {
	entries, _ := os.ReadDir(filepath.Join(runDir(run), kind))
	for _, entry := range entries {
		if entry.IsDir() {
			all = append(all, slotOf(run, kind, entry.Name()))
		}
	}
	return all
}

// diskDir is where a run keeps what may be large.
func (h *handle) diskDir(run string) string { return filepath.Join(h.dir, key(run)) }

func (s slot) path(file string) string { return filepath.Join(string(s), file) }

func (s slot) pin(name string) string { return filepath.Join(string(s), "pins", name) }

func (s slot) has(file string) bool {
	_, err := os.Lstat(s.path(file))
	return err == nil
}

// lock keeps every other goroutine and process from changing the slot.
func (s slot) lock() (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(string(s)), 0o700); err != nil {
		return nil, err
	}
	return lockFile(string(s)+"+lock", unix.LOCK_EX)
}

// renew makes the slot, without whatever an earlier try left in it.
func (s slot) renew() error {
	if err := s.discard(); err != nil {
		return err
	}
	return os.MkdirAll(s.pin(""), 0o700)
}

// discard deletes the slot, and never reaches into what is mounted in it.
func (s slot) discard() error {
	if err := s.unpinAll(); err != nil {
		return err
	}
	return os.RemoveAll(string(s))
}

func (s slot) unpinAll() error {
	pins, err := os.ReadDir(s.pin(""))
	for _, pin := range pins {
		err = errors.Join(err, unpin(s.pin(pin.Name())))
	}
	return ignoreAbsent(err)
}

func unpin(path string) error {
	_ = unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) // if it is still mounted, it can't be removed
	return ignoreAbsent(os.Remove(path))
}

// put records a value in one step, unless the file is there already.
func (s slot) put(file string, value any) error {
	draft, err := os.CreateTemp(string(s), "draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(json.NewEncoder(draft).Encode(value), draft.Close()); err != nil {
		return err
	}
	if err := os.Link(draft.Name(), s.path(file)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// get reads what put recorded, and reports whether there was any.
func (s slot) get(file string, value any) bool {
	data, err := os.ReadFile(s.path(file))
	return err == nil && json.Unmarshal(data, value) == nil
}

// lockFile takes a flock, which closing the file frees.
func lockFile(path string, how int) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	return file, flock(file, how)
}

// flock closes the file if it fails.
func flock(file *os.File, how int) (err error) {
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(file.Fd()), how)
	}
	if err != nil {
		_ = file.Close()
	}
	return err
}
