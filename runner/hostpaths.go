package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/runner/internal/pod"
	"github.com/tfrun/tfrun/runner/internal/statedir"
	"github.com/tfrun/tfrun/runner/spec"
)

// findClaims gives each claim and network volume its directory.
func (d *draft) findClaims() error {
	job, given := d.input.Job, map[string]string{}
	claims := job.Claims()
	for _, flag := range d.request.Claims {
		name, dir, _ := strings.Cut(flag, "=")
		if dir == "" {
			return badInput("--claim %s: write it as NAME=DIR", flag)
		}
		if !slices.Contains(claims, name) {
			return badInput("--claim %s: the job mounts no claim or network volume named %q. It has: %s", flag, name, strings.Join(orNone(claims), ", "))
		}
		var err error
		if given[name], err = filepath.Abs(dir); err != nil {
			return err
		}
	}

	d.setup.Local.Claims = map[string]string{}
	for _, name := range claims {
		d.setup.Local.Claims[name] = cmp.Or(given[name], d.dir.Claim(job.Namespace, name))
	}
	return nil
}

func (d *draft) isDefaultClaim(name string) bool {
	return d.setup.Local.Claims[name] == d.dir.Claim(d.setup.Job.Namespace, name)
}

// noteClaims says where each claim is. On another machine, the default is under the SSH user's home.
func (d *draft) noteClaims() {
	job, local := d.setup.Job, &d.setup.Local
	for _, name := range job.Claims() {
		note := spec.Note{Field: claimField(job, name), Treatment: spec.Changed, Message: fmt.Sprintf("%s is the directory %s", name, local.Claims[name])}
		if d.isDefaultClaim(name) {
			var places []string
			for _, m := range d.setup.Machines {
				if !m.Remote() {
					places = append(places, local.Claims[name])
					continue
				}
				dir := statedir.Under(m.Home).Claim(job.Namespace, name)
				local.RemoteClaims = append(local.RemoteClaims, pod.RemoteClaim{Machine: m.ID, Name: name, Dir: dir})
				places = append(places, m.Nodes[0]+":"+dir)
			}
			note.Message = fmt.Sprintf("%s is kept in %s, which outlasts the run; --claim %[1]s=DIR uses another directory", name, strings.Join(slices.Compact(places), ", "))
		}
		d.note(note)
		if len(d.setup.Machines) > 1 && replicasWithClaim(job, name) > 1 {
			note.Warning, note.Message = true, fmt.Sprintf("replicas on different nodes don't share the claim %s: each node has a directory of its own, unless --claim %[1]s=DIR names a shared file system", name)
			d.note(note)
		}
	}
}

func replicasWithClaim(job *spec.Job, claim string) (count int) {
	for _, role := range job.Roles {
		if volumeOfClaim(role, claim) >= 0 {
			count += role.Replicas
		}
	}
	return count
}

func volumeOfClaim(role spec.Role, claim string) int {
	return slices.IndexFunc(role.Template.Spec.Volumes, func(v corev1.Volume) bool {
		name, ok := spec.ClaimName(v)
		return ok && name == claim
	})
}

func claimField(job *spec.Job, claim string) string {
	for _, role := range job.Roles {
		if i := volumeOfClaim(role, claim); i >= 0 {
			return fmt.Sprintf("%s.volumes[%d]", job.PodField(role.Name), i)
		}
	}
	return ""
}

func orNone(names []string) []string {
	if len(names) == 0 {
		return []string{"none"}
	}
	return names
}

// The scripts take a path, and leave one that exists alone. The state directory
// above a default claim keeps other users out of it.
const (
	makeOwnDir  = `[ -e "$1" ] || mkdir -p "$1"`
	makeOpenDir = `[ -e "$1" ] || { umask 077 && mkdir -p "$1" && chmod 777 "$1"; }`
	makeFile    = `[ -e "$1" ] || touch "$1"`
)

// makeHostPaths makes, as the user, what the engine would make as root or not
// at all: a claim's directory, and a hostPath of the type FileOrCreate.
func (d *draft) makeHostPaths(ctx context.Context, conn *node.Conn) error {
	if conn.Machine.Engine.Docker != nil && strings.HasPrefix(conn.Machine.Engine.Docker.Host, "tcp://") {
		return nil
	}
	run := func(script, path string) error {
		if _, err := conn.Shell(ctx, "sh", "-c", script, "sh", path); err != nil {
			return fmt.Errorf("%s: can't make %s: %w", conn, path, err)
		}
		return nil
	}
	var errs []error
	for name := range d.setup.Local.Claims {
		script := makeOwnDir
		if d.isDefaultClaim(name) {
			script = makeOpenDir
		}
		errs = append(errs, run(script, d.setup.Local.ClaimDir(conn.ID, name)))
	}
	for _, role := range d.setup.Job.Roles {
		for _, v := range role.Template.Spec.Volumes {
			if v.HostPath != nil && v.HostPath.Type != nil && *v.HostPath.Type == corev1.HostPathFileOrCreate {
				errs = append(errs, run(makeFile, v.HostPath.Path))
			}
		}
	}
	return errors.Join(errs...)
}
