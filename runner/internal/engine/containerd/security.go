//go:build linux

package containerd

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/containerd/v2/contrib/seccomp"
	"github.com/containerd/containerd/v2/pkg/cap"
	"github.com/containerd/containerd/v2/pkg/oci"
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

func secure(ctx context.Context, spec *specs.Spec, s engine.Security) error {
	spec.Root.Readonly, spec.Process.NoNewPrivileges = s.ReadOnlyRoot, s.NoNewPrivileges
	if s.Privileged {
		return oci.Compose(oci.WithPrivileged, oci.WithWriteableCgroupfs, oci.WithAllDevicesAllowed, oci.WithHostDevices)(ctx, nil, nil, spec)
	}
	caps, err := capabilities(spec.Process.Capabilities.Bounding, s)
	if err != nil {
		return err
	}
	spec.Process.Capabilities = &specs.LinuxCapabilities{Bounding: caps, Effective: caps, Permitted: caps}
	if s.SeccompByDefault {
		spec.Linux.Seccomp = seccomp.DefaultProfile(spec)
	}
	return nil
}

// capabilities applies ALL before single names, and in each case adds before it drops.
func capabilities(caps []string, s engine.Security) (_ []string, err error) {
	const all = "CAP_ALL"
	var add, drop []string
	for i, name := range slices.Concat(s.CapAdd, s.CapDrop) {
		full := "CAP_" + strings.TrimPrefix(strings.ToUpper(name), "CAP_")
		switch {
		case full != all && !slices.Contains(cap.Known(), full):
			return nil, fmt.Errorf("securityContext.capabilities: %q is not a capability; `man capabilities` lists them", name)
		case i < len(s.CapAdd):
			add = append(add, full)
		default:
			drop = append(drop, full)
		}
	}
	if slices.Contains(drop, all) {
		caps = nil
	} else if slices.Contains(add, all) {
		caps, err = cap.Current()
	}
	caps = slices.DeleteFunc(slices.Concat(caps, add), func(name string) bool { return name == all || slices.Contains(drop, name) })
	slices.Sort(caps)
	return slices.Compact(caps), err
}
