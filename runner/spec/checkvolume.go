package spec

import (
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// What the downward API can put into a file.
var fileFieldPaths = []string{"metadata.name", "metadata.namespace", "metadata.uid", "metadata.labels", "metadata.annotations"}

var (
	// usableVolumeName is what every engine takes in a name.
	usableVolumeName = regexp.MustCompile(`^\w[\w.-]{0,62}$`)
	pathElement      = regexp.MustCompile(`^[^./\pC][^/\pC]*$`)
)

// podNames are the names that the parts of a pod may refer to.
type podNames struct {
	containers map[string]bool
	volumes    map[string]*place
	// incomplete is set when some volume's name could not be read.
	incomplete bool
}

func (r *reader) checkVolumes(pod *corev1.PodSpec, list *place) podNames {
	names := podNames{containers: map[string]bool{}, volumes: map[string]*place{}, incomplete: list.Broken()}
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		names.containers[c.Name] = true
	}
	mounts := countMounts(pod)
	for i, volume := range pod.Volumes {
		at := list.Index(i)
		if usableVolumeName.MatchString(volume.Name) {
			r.warnName(at.Key("name"), volume.Name, dnsLabel)
		} else {
			r.checkName(at.Key("name"), volume.Name, dnsLabel)
		}
		r.checkUnique(at.Key("name"), volume.Name, names.volumes)
		names.incomplete = names.incomplete || volume.Name == ""
		if sources := setPointers(volume.VolumeSource); len(sources) > 1 {
			r.refuse(at, "has more than one source (%s); keep one", strings.Join(sources, ", "))
		}
		if host := volume.HostPath; host != nil {
			r.checkHostPath(host, at.Key("hostPath"), mounts[volume.Name] > 0)
		}
		if empty := volume.EmptyDir; empty != nil {
			r.checkEmptyDir(empty, at.Key("emptyDir"))
		}
		if claim := volume.PersistentVolumeClaim; claim != nil {
			r.checkClaimName(claim.ClaimName, at.Key("persistentVolumeClaim", "claimName"), mounts[volume.Name] > 0)
		}
		files := volumeFiles{reader: r, names: names}
		files.check(&volume.VolumeSource, at)
	}
	return names
}

const mountInstead = "or mount a directory in its place with -v DIR:PATH"

func (r *reader) checkHostPath(host *corev1.HostPathVolumeSource, at *place, mounted bool) {
	switch {
	case host.Path == "":
		r.require(at.Key("path"), "give a path on the node")
	case climbs(host.Path):
		r.refuse(at.Key("path"), `%s has ".." in it; write the path without`, quote(host.Path))
	case mounted && !path.IsAbs(host.Path):
		r.lack(at.Key("path"), "%s is not an absolute path; give one, %s", quote(host.Path), mountInstead)
	}
	if host.Type != nil {
		oneOf(r, at.Key("type"), *host.Type, corev1.HostPathDirectory, corev1.HostPathDirectoryOrCreate, corev1.HostPathFile,
			corev1.HostPathFileOrCreate, corev1.HostPathSocket, corev1.HostPathCharDev, corev1.HostPathBlockDev)
	}
}

// checkClaimName keeps a name fit to be that of a directory.
func (r *reader) checkClaimName(name string, at *place, mounted bool) {
	switch {
	case !pathElement.MatchString(name) || len(name) > 253:
		r.checkName(at, name, dnsName)
	case mounted && placeholder.MatchString(name):
		r.lack(at, "is not a claim's name; give one, %s", mountInstead)
	default:
		r.warnName(at, name, dnsName)
	}
}

func (r *reader) checkEmptyDir(empty *corev1.EmptyDirVolumeSource, at *place) {
	if strings.HasPrefix(string(empty.Medium), string(corev1.StorageMediumHugePages)) {
		r.inform(at.Key("medium"), Ignored, "tfrun doesn't hand out huge pages")
	} else {
		oneOf(r, at.Key("medium"), empty.Medium, corev1.StorageMediumMemory)
	}
	if empty.SizeLimit != nil {
		r.checkAmount(at.Key("sizeLimit"), corev1.ResourceStorage, *empty.SizeLimit)
	}
}

// volumeFiles checks a volume that is made of ConfigMaps, Secrets and the downward API.
type volumeFiles struct {
	*reader
	names podNames
	// paths are those that items have asked for so far.
	paths []*place
}

func (f *volumeFiles) check(v *corev1.VolumeSource, at *place) {
	if source := v.ConfigMap; source != nil {
		f.checkMode(at.Key("configMap", "defaultMode"), source.DefaultMode)
		f.checkObject(at.Key("configMap", "name"), source.Name, at.Key("configMap", "items"), source.Items)
	}
	if source := v.Secret; source != nil {
		f.checkMode(at.Key("secret", "defaultMode"), source.DefaultMode)
		f.checkObject(at.Key("secret", "secretName"), source.SecretName, at.Key("secret", "items"), source.Items)
	}
	if source := v.DownwardAPI; source != nil {
		f.checkMode(at.Key("downwardAPI", "defaultMode"), source.DefaultMode)
		f.checkDownward(at.Key("downwardAPI", "items"), source.Items)
	}
	if v.Projected != nil {
		f.checkMode(at.Key("projected", "defaultMode"), v.Projected.DefaultMode)
		for i, source := range v.Projected.Sources {
			f.checkProjection(source, at.Key("projected", "sources").Index(i))
		}
	}
	f.checkNesting()
}

func (f *volumeFiles) checkProjection(source corev1.VolumeProjection, at *place) {
	if sources := setPointers(source); len(sources) > 1 {
		f.refuse(at, "has more than one source (%s); make each an item of its own", strings.Join(sources, ", "))
	}
	if source.ConfigMap != nil {
		f.checkObject(at.Key("configMap", "name"), source.ConfigMap.Name, at.Key("configMap", "items"), source.ConfigMap.Items)
	}
	if source.Secret != nil {
		f.checkObject(at.Key("secret", "name"), source.Secret.Name, at.Key("secret", "items"), source.Secret.Items)
	}
	if source.DownwardAPI != nil {
		f.checkDownward(at.Key("downwardAPI", "items"), source.DownwardAPI.Items)
	}
}

func (f *volumeFiles) checkObject(nameAt *place, name string, list *place, items []corev1.KeyToPath) {
	if name == "" {
		f.require(nameAt, "name the object that has the files")
	}
	for i, item := range items {
		f.checkName(list.Index(i).Key("key"), item.Key, dataKey)
		f.checkFile(list.Index(i), item.Mode)
	}
}

func (f *volumeFiles) checkDownward(list *place, items []corev1.DownwardAPIVolumeFile) {
	for i, item := range items {
		at := list.Index(i)
		f.checkFile(at, item.Mode)
		f.checkOneSet(at, corev1.EnvVarSource{FieldRef: item.FieldRef, ResourceFieldRef: item.ResourceFieldRef}, "fieldRef and resourceFieldRef")
		f.checkDownwardRefs(at, item.FieldRef, fileFieldPaths, item.ResourceFieldRef, f.names)
		if item.ResourceFieldRef != nil && item.ResourceFieldRef.ContainerName == "" {
			f.require(at.Key("resourceFieldRef", "containerName"), "name the container whose resource it is")
		}
	}
}

func (f *volumeFiles) checkFile(item *place, mode *int32) {
	f.checkMode(item.Key("mode"), mode)
	switch at := item.Key("path"); {
	case at.Text() == "":
		f.require(at, "give the file's path in the volume")
	case leaves(at.Text()) || strings.HasPrefix(at.Text(), "..") || path.Clean(at.Text()) == ".":
		f.refuse(at, `%s is not a file inside its volume; use a relative path with no ".."`, quote(at.Text()))
	case len(at.Text()) > 4096:
		f.refuse(at, "is longer than a path can be; shorten it")
	default:
		f.paths = append(f.paths, at)
	}
}

// checkNesting refuses a file whose directory is another of the files.
func (f *volumeFiles) checkNesting() {
	files := map[string]*place{}
	for _, at := range f.paths {
		files[path.Clean(at.Text())] = at
	}
	for _, at := range f.paths {
		name := path.Clean(at.Text())
		for i, c := range name {
			if c == '/' && files[name[:i]] != nil {
				f.refuse(at, "is inside %s, which line %d makes a file; rename one", quote(name[:i]), files[name[:i]].Line)
				break
			}
		}
	}
}

func (f *volumeFiles) checkMode(at *place, mode *int32) {
	if mode != nil && (*mode < 0 || *mode > 0o777) {
		f.refuse(at, "%s is not a file mode; use 0 to 0777, with the leading 0 in YAML, or 0 to 511 in JSON", at.Text())
	}
}

func climbs(p string) bool { return slices.Contains(strings.Split(p, "/"), "..") }

func leaves(p string) bool { return path.IsAbs(p) || climbs(p) }
