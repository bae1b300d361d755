package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// held has the claims that this process has put, by path. It is not a handle's,
// since a claim lasts as long as the process.
var held = struct {
	sync.Mutex
	files map[string]*os.File
}{files: map[string]*os.File{}}

// claimsDir ignores TMPDIR, which differs between users.
func claimsDir(given string) string {
	dir := cmp.Or(given, os.Getenv("TFRUN_CLAIMS_DIR"), "/tmp/tfrun-claims")
	if abs, err := filepath.Abs(dir); err == nil {
		return abs
	}
	return dir
}

func (e *Engine) claim(run, content string) claim {
	return claim{Path: filepath.Join(e.opts.ClaimsDir, fileName(run)+claimSuffix), Content: content}
}

// PutClaim writes the run's claim, and locks it until it is dropped or this process ends.
func (e *Engine) PutClaim(_ context.Context, run, content string) error {
	c := e.claim(run, content)
	held.Lock()
	defer held.Unlock()
	file, err := c.hold(true)
	if err != nil {
		return err
	}
	release(c.Path)
	held.files[c.Path] = file
	return nil
}

func release(path string) {
	if file := held.files[path]; file != nil {
		_ = file.Close()
		delete(held.files, path)
	}
}

// DropClaim removes the run's claim. Only its owner can remove another user's,
// which is no error: unlocked, it holds nothing.
func (e *Engine) DropClaim(_ context.Context, run string) error {
	path := e.claim(run, "").Path
	held.Lock()
	defer held.Unlock()
	release(path)
	// A directory that PutClaim refuses has no claim of ours.
	if checkClaimsDir(e.opts.ClaimsDir) != nil {
		return nil //nolint:nilerr // see above
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
		return unusable(e.opts.ClaimsDir, err)
	}
	return nil
}

// Claims lists all claims, by run. One that is locked is never idle. One that
// is not has been idle for ever, and is removed if this user may do that.
func (e *Engine) Claims(context.Context) ([]engine.Claim, error) {
	dir := e.opts.ClaimsDir
	if err := checkClaimsDir(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, unusable(dir, err)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, unusable(dir, err)
	}
	var claims []engine.Claim
	for _, entry := range entries {
		name, isClaim := strings.CutSuffix(entry.Name(), claimSuffix)
		if !entry.Type().IsRegular() || !isClaim && !strings.HasPrefix(name, draftPrefix) {
			continue
		}
		content, locked, err := probeClaim(filepath.Join(dir, entry.Name()))
		if errors.Is(err, errNoClaim) || errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, unusable(dir, err)
		}
		if run, err := url.PathUnescape(name); err == nil && isClaim {
			found := engine.Claim{Run: run, Content: content}
			if !locked {
				found.Idle = math.MaxInt64
			}
			claims = append(claims, found)
		}
	}
	return claims, nil
}

// OwnContainer is always empty: nothing dies together with one of this engine's containers.
func (*Engine) OwnContainer(context.Context) (string, error) { return "", nil }

// StillRuns is always false, as OwnContainer names nothing.
func (*Engine) StillRuns(context.Context, string) (bool, error) { return false, nil }

func unusable(dir string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("can't use %s, where this machine's users see each other's jobs: %w; make it a directory "+
		"that all may write (chmod 1777), or set TFRUN_CLAIMS_DIR to one, the same for every user", dir, err)
}
