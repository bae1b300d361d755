//go:build linux

package containerd

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/user"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

const maxAccountFile = 16 << 20

// accounts are an image's /etc/passwd and /etc/group.
type accounts struct{ passwd, group []byte }

// readAccountFile gives nothing for what is missing, or is no plain file.
func readAccountFile(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, maxAccountFile))
	return data
}

// user follows Kubernetes: runAsUser replaces the image's user and group, and
// the groups that the image gives that user are kept.
func (a accounts) user(imageUser string, s engine.Security) (specs.User, error) {
	name, group, _ := strings.Cut(imageUser, ":")
	if s.User != nil {
		name, group = strconv.FormatInt(*s.User, 10), ""
	}
	if s.Group != nil {
		group = strconv.FormatInt(*s.Group, 10)
	}
	lookUp := func(who string) (*user.ExecUser, error) {
		return user.GetExecUser(who, nil, bytes.NewReader(a.passwd), bytes.NewReader(a.group))
	}
	found, err := lookUp(cmp.Or(name, "0"))
	if err == nil && group != "" {
		var with *user.ExecUser
		if with, err = lookUp(cmp.Or(name, "0") + ":" + group); err == nil {
			found.Gid = with.Gid
		}
	}
	if err != nil {
		return specs.User{}, fmt.Errorf("the image's user %q: %w; set runAsUser, or pass --user", imageUser, err)
	}
	groups := []uint32{uint32(found.Gid)}
	for _, gid := range found.Sgids {
		groups = append(groups, uint32(gid))
	}
	for _, gid := range s.Groups {
		groups = append(groups, uint32(gid))
	}
	slices.Sort(groups)
	return specs.User{UID: uint32(found.Uid), GID: uint32(found.Gid), AdditionalGids: slices.Compact(groups)}, nil
}
