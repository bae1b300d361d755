package spec

import (
	"math"
	"path"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/docker/go-units"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tfrun/tfrun/runner/internal/document"
)

// Overrides are the raw values of the flags that change a job without touching its file.
type Overrides struct {
	Name     string   // --name
	Replicas []string // --replicas ROLE=N
	Images   []string // --image [OLD=]NEW
	Env      []string // -e K=V
	Volumes  []string // -v DIR:PATH[:ro|:rw], with DIR absolute
	User     string   // --user UID[:GID]
	ShmSize  string   // --shm-size
}

const (
	flagName     = "--name"
	flagReplicas = "--replicas"
	flagImage    = "--image"
	flagEnv      = "-e/--env"
	flagVolume   = "-v/--volume"
	flagUser     = "--user"
	flagShmSize  = "--shm-size"

	shmPath = "/dev/shm"
)

// dockerSize matches the sizes that are no quantity, and those that as a quantity would be thousandths of a byte.
var dockerSize = regexp.MustCompile(`^\d{1,15}(\.\d{1,15})?([kmgt]|[kmgtKMGT]?[bB]|[kmgtKMGT]i[bB])$`)

// edits are the overrides that were well formed. They are kept in maps, so that
// the order of flags doesn't change the job, and the last of two for one thing wins.
type edits struct {
	name     string
	replicas map[string]int    // by lower-case role
	images   map[string]string // by OLD, which is "" for main containers
	env      map[string]string
	mounts   map[string]addedMount // by path
	ids      []uint64              // the user, and perhaps the group
}

// addedMount is a volume that a flag mounts in every container.
type addedMount struct {
	flag     string
	source   map[string]any
	readOnly bool
	what     string // the source in words
}

func (r *reader) parseOverrides(o Overrides) *edits {
	e := &edits{replicas: map[string]int{}, images: map[string]string{}, env: map[string]string{}, mounts: map[string]addedMount{}}
	if e.name = o.Name; o.Name != "" && !jobName.allows(o.Name) {
		r.refuseFlag(flagName, "%s is not a job's name; use %s", quote(o.Name), jobName.advice)
		e.name = ""
	}
	for _, value := range o.Replicas {
		role, number, _ := strings.Cut(value, "=")
		if count, err := strconv.Atoi(number); err != nil || count < 0 || count > maxReplicas {
			r.refuseFlag(flagReplicas, "%s is not ROLE=N with N from 0 to the limit of %d; write it like worker=2", quote(value), maxReplicas)
		} else {
			e.replicas[strings.ToLower(role)] = count
		}
	}
	for _, value := range o.Images {
		cut := strings.LastIndex(value, "=")
		if image := value[cut+1:]; cut == 0 || !isImage(image) {
			r.refuseFlag(flagImage, "%s is not NEW or OLD=NEW; write NEW as %s", quote(value), imageAdvice)
		} else {
			e.images[value[:max(cut, 0)]] = image
		}
	}
	for i, value := range o.Env {
		// Any part of a malformed one may be a password, so it is known by its number.
		if name, text, ok := strings.Cut(value, "="); !ok || !envName.allows(name) {
			r.refuseFlag(flagEnv, "variable %d is not NAME=VALUE with a name of %s", i+1, envName.advice)
		} else if !isText(text) {
			r.refuseFlag(flagEnv, "the value of %s is not UTF-8 text; pass such data in a file, with -v", quote(name))
		} else {
			e.env[name] = strings.ReplaceAll(text, "$", "$$")
		}
	}
	if o.ShmSize != "" {
		r.parseShmSize(e, o.ShmSize)
	}
	for _, value := range o.Volumes {
		r.parseVolume(e, value)
	}
	if o.User != "" {
		e.ids = r.parseUser(o.User)
	}
	return e
}

func isText(text string) bool { return utf8.ValidString(text) && !strings.Contains(text, "\x00") }

func (r *reader) parseVolume(e *edits, value string) {
	rest, readOnly := strings.CutSuffix(value, ":ro")
	if !readOnly {
		rest = strings.TrimSuffix(rest, ":rw")
	}
	cut := strings.LastIndex(rest, ":")
	dir, target := path.Clean(rest[:max(cut, 0)]), path.Clean(rest[cut+1:])
	switch earlier, taken := e.mounts[target]; {
	case !path.IsAbs(dir) || !path.IsAbs(target) || !isText(value):
		r.refuseFlag(flagVolume, "%s is not DIR:PATH or DIR:PATH:ro, with an absolute PATH; write it like ./data:/data", quote(value))
	case target == "/":
		r.refuseFlag(flagVolume, "%s would hide the whole image; mount it below /", quote(value))
	case taken:
		r.refuseFlag(flagVolume, "%s already mounts something at %s; keep one of the two", earlier.flag, quote(target))
	default:
		e.mounts[target] = addedMount{flagVolume, map[string]any{"hostPath": map[string]any{"path": dir}}, readOnly, quote(dir)}
	}
}

func (r *reader) parseShmSize(e *edits, value string) {
	size, ok := document.ParseQuantity(value)
	if dockerSize.MatchString(value) {
		count, err := units.RAMInBytes(value)
		size, ok = *resource.NewQuantity(count, resource.BinarySI), err == nil
	}
	if !ok || size.Sign() <= 0 || size.Cmp(maxBytes) > 0 {
		r.refuseFlag(flagShmSize, "%s is not a size from 1 byte to %s; write it like 2Gi or 512m", quote(value), new(maxBytes))
		return
	}
	size.RoundUp(0)
	limit := new(canonicalBytes(size)).String()
	source := map[string]any{"emptyDir": map[string]any{"medium": "Memory", "sizeLimit": limit}}
	e.mounts[shmPath] = addedMount{flag: flagShmSize, source: source, what: limit + " of memory"}
}

func (r *reader) parseUser(value string) (ids []uint64) {
	for _, text := range strings.SplitN(value, ":", 2) {
		id, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			r.refuseFlag(flagUser, "%s is not UID or UID:GID, in numbers from 0 to %d; write it like 1000:1000", quote(value), math.MaxInt32)
			return nil
		}
		ids = append(ids, id)
	}
	return ids
}
