package dump

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
)

// Owner says which replica of which job a pod is.
type Owner struct {
	// JobKind and JobUID may be empty.
	JobKind, JobName, JobUID string
	// Role is in lower case.
	Role  string
	Index int
}

// labelPrefixes are those of every release of the operators, the newest first.
var labelPrefixes = []string{"training.kubeflow.org/", "", "tf-", "tf_", "pytorch-"}

func (o object) label(name string) string {
	for _, prefix := range labelPrefixes {
		key := prefix + name
		if prefix == "tf_" {
			key = strings.ReplaceAll(key, "-", "_")
		}
		if value := o.text("metadata", "labels", key); value != "" {
			return value
		}
	}
	return ""
}

var podName = regexp.MustCompile(`^(.+)-(chief|master|worker|ps|evaluator|launcher|scheduler|server)-(\d{1,6})$`)

// OwnerByName reads a pod's name, which is all that an event has of it.
func OwnerByName(pod string) (Owner, bool) {
	match := podName.FindStringSubmatch(pod)
	if match == nil {
		return Owner{}, false
	}
	index, _ := strconv.Atoi(match[3])
	return Owner{JobName: match[1], Role: match[2], Index: index}, true
}

// owner reports false for a pod that is no training job's.
func (o object) owner(name string) (Owner, bool) {
	owner, named := OwnerByName(name)
	for _, item := range o.Key("metadata", "ownerReferences").Items() {
		if ref := o.within(item); RolesKey(ref.text("kind")) != "" {
			owner.JobKind, owner.JobName, owner.JobUID = ref.text("kind"), ref.text("name"), ref.text("uid")
		}
	}
	role := strings.ToLower(o.label("replica-type"))
	if role == "" {
		return owner, named && (owner.JobKind != "" || !o.Key("metadata", "ownerReferences").Set())
	}
	if owner.JobKind == "" {
		owner.JobName = cmp.Or(o.label("job-name"), owner.JobName)
	}
	if index, err := strconv.Atoi(o.label("replica-index")); err == nil && index >= 0 {
		owner.Index = index
	}
	owner.Role = role
	return owner, owner.JobName != ""
}
