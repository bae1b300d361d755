package process

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

const (
	claimSuffix = ".claim"
	draftPrefix = ".tfrun-draft-"
	maxClaim    = 1 << 20
)

// errNoClaim marks something else that a user left among the claims.
var errNoClaim = errors.New("not a claim")

// claim is a file that never changes, and counts while any process holds a shared lock on it.
type claim struct{ Path, Content string }

// hold locks the claim, having made it if need be. One that exists with other
// content is replaced, or else taken as it is.
func (c claim) hold(replace bool) (file *os.File, err error) {
	if len(c.Content) > maxClaim {
		return nil, fmt.Errorf("a claim has at most %d bytes, and this one has %d", maxClaim, len(c.Content))
	}
	dir := filepath.Dir(c.Path)
	if err := makeClaimsDir(dir); err != nil {
		return nil, unusable(dir, err)
	}
	// Others make, probe and tidy the same file meanwhile.
	for range 1000 {
		file, err = c.tryHold(replace)
		if !errors.Is(err, fs.ErrExist) && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.EWOULDBLOCK) {
			break
		}
		time.Sleep(retryPause)
	}
	return file, unusable(dir, err)
}

func (c claim) tryHold(replace bool) (*os.File, error) {
	file, content, err := openClaim(c.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return c.publish(os.Link) // which fails if another was first
	case errors.Is(err, errNoClaim):
		return c.publish(os.Rename)
	case err != nil:
		return nil, err
	case replace && content != c.Content:
		_ = file.Close()
		return c.publish(os.Rename)
	}
	if err := lockClaim(file, unix.LOCK_SH); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// publish makes the claim appear whole, readable by all, and already locked.
func (c claim) publish(place func(from, to string) error) (*os.File, error) {
	file, err := os.CreateTemp(filepath.Dir(c.Path), draftPrefix)
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.WriteString(c.Content)
	if err = errors.Join(err, file.Chmod(0o644), lockClaim(file, unix.LOCK_SH)); err == nil {
		err = place(file.Name(), c.Path)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// probeClaim reads a claim. If nobody holds it, it is removed, and is then fs.ErrNotExist.
func probeClaim(path string) (content string, locked bool, err error) {
	file, content, err := openClaim(path)
	if err != nil {
		return "", false, err
	}
	defer file.Close()
	switch err := lockClaim(file, unix.LOCK_EX); {
	case errors.Is(err, unix.EWOULDBLOCK):
		return content, true, nil
	case errors.Is(err, fs.ErrNotExist):
		return probeClaim(path) // it may have been replaced
	case err != nil:
		return "", false, err
	}
	if os.Remove(path) == nil {
		return "", false, fs.ErrNotExist
	}
	return content, false, nil
}

// openClaim trusts nothing about the file, since any user may have put it there.
func openClaim(path string) (*os.File, string, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENXIO) || errors.Is(err, fs.ErrPermission) {
		return nil, "", errNoClaim
	} else if err != nil {
		return nil, "", err
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() <= maxClaim {
		if content, err := io.ReadAll(io.LimitReader(file, maxClaim)); err == nil {
			return file, string(content), nil
		}
	}
	_ = file.Close()
	return nil, "", errNoClaim
}

func lockClaim(file *os.File, how int) error {
	if err := unix.Flock(int(file.Fd()), how|unix.LOCK_NB); err != nil {
		return fmt.Errorf("lock %s: %w", file.Name(), err)
	}
	return stillThere(file)
}

func checkClaimsDir(dir string) error {
	info, err := os.Lstat(dir)
	if err == nil && !info.IsDir() {
		return errors.New("it is a file or a link")
	}
	return err
}

// makeClaimsDir makes the directory appear with its mode, so that no other user finds it closed.
func makeClaimsDir(dir string) error {
	if err := checkClaimsDir(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	draft, err := os.MkdirTemp(filepath.Dir(dir), draftPrefix)
	if err != nil {
		return err
	}
	if err = os.Chmod(draft, fs.ModeSticky|0o777); err == nil {
		err = os.Rename(draft, dir)
	}
	if err != nil {
		_ = os.Remove(draft)
		if checkClaimsDir(dir) == nil {
			return nil // another was first
		}
	}
	return err
}
