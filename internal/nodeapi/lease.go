package nodeapi

import (
	"fmt"
	"time"
)

// Holder says who holds the fleet's lock, and for what.
type Holder struct {
	Who     string    `json:"who"`
	PID     int       `json:"pid"`
	Command string    `json:"command"`
	Since   time.Time `json:"since"`
}

func (h Holder) String() string {
	return fmt.Sprintf("`primetime %s`, started %s ago by %s (process %d)", h.Command, time.Since(h.Since).Round(time.Second), h.Who, h.PID)
}

// LeaseAnswer says whether the lease was granted. Other is who has it, or who died with it.
type LeaseAnswer struct {
	Granted bool    `json:"granted"`
	Other   *Holder `json:"other"`
}

// What a lease's holder sends, and how long it may stay silent.
const (
	LeaseBeat    = '.'
	LeaseRelease = '!'
	LeaseLife    = 30 * time.Second
)
