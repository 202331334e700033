package templates

// Layer is the script that builds one image layer, or in place installs the same on a machine that is not ours to
// clone. Its strings are shell text.
type Layer struct {
	Packages, Steps string
	InPlace         bool
}

// BaseSteps turns Debian with the daemons installed into the base layer.
type BaseSteps struct {
	User, AppDir, ConfigDir, EmptyDatabase string
	InPlace                                bool
}

// Begin and Seal are the first and last scripts on a cloud's builder.
type (
	Begin struct{}
	Seal  struct{}
)

// Disk makes a bootable disk of the builder's own files, at Work/Format.
type Disk struct{ Work, Format string }

// Door lets one key in to a host. The keys are shell words.
type Door struct{ Door, HostKey, AuthorizedKey string }

// Take makes a host a node's. Claim is a shell word.
type Take struct {
	Dir, Claim, Name, Private, Door, HostKey, AuthorizedKey string
	InnerPorts                                              []int
}

// Leave undoes Take, and all that the node has done since.
type Leave struct{ Dir, Claim string }

// Note records a host's packages before or after an installation. Before, it prints the system that the host was
// cloned with, if any.
type Note struct {
	Dir, System   string
	After, Failed bool
}

func (Layer) name() string     { return "layer.sh" }
func (BaseSteps) name() string { return "base.sh" }
func (Begin) name() string     { return "begin.sh" }
func (Seal) name() string      { return "seal.sh" }
func (Disk) name() string      { return "disk.sh" }
func (Door) name() string      { return "door.sh" }
func (Take) name() string      { return "take.sh" }
func (Leave) name() string     { return "leave.sh" }
func (Note) name() string      { return "note.sh" }
