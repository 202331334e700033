package nodeapi

import "time"

// MailSpool is the mail that a node has not handed on yet.
type MailSpool struct {
	Messages int
	Reason   string
}

// Envelope addresses a mail.
type Envelope struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// CaughtMail is a mail that the inbox took in place of a relay.
type CaughtMail struct {
	Received time.Time `json:"received"`
	Node     string    `json:"node"`
	From     string    `json:"from"`
	To       []string  `json:"to"`
	Raw      []byte    `json:"raw"`
}

// InboxConfig is InboxFile.
type InboxConfig struct {
	Listen      string `json:"listen"`
	Password    string `json:"password"`
	Certificate string `json:"certificate"`
	Key         string `json:"key"`
}

// CronConfig is CronFile.
type CronConfig struct {
	Jobs     []CronJob `json:"jobs"`
	Timezone string    `json:"timezone"`
	Reports  Envelope  `json:"reports"`
	// Password is empty with an external database, where LeadCron makes the leader.
	Password string `json:"password"`
	Deputy   bool   `json:"deputy"` // it may take over from a leader that has gone silent
	// GoneLive is for rebuilding lost state. An empty table alone does not mean standby.
	GoneLive bool `json:"gone_live,omitempty"`
}

// CronJob is a command and its schedule.
type CronJob struct {
	Name     string `json:"name"`
	Schedule string `json:"schedule"`
	Run      string `json:"run"`
}

// SharedProgress is how much a node has heard of the shared files.
type SharedProgress struct {
	Device   string
	Sequence int64
}
