package spec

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
