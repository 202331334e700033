package room

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"strings"
	"time"
)

// Ticket is a place in the line. The visitor keeps it, so it outlives any balancer.
type Ticket struct {
	ID      uint64 // 0 for a visitor who has none
	Number  int64
	Arrived Instant
	Due     Instant // of its next poll
	Drawn   Instant // the last draw that Number reflects
}

// Verdict answers one visitor.
type Verdict struct {
	Admit  bool
	Hold   time.Duration // until an admitted visitor's slot
	Ticket Ticket
	State  State
	Ahead  int
	Wait   time.Duration // an estimate
	Poll   time.Duration // in whole seconds
}

// Seconds is the estimate, rounded up.
func (v Verdict) Seconds() int { return max(1, int((v.Wait+time.Second-1)/time.Second)) }

// slack lets a poll through that a fast clock makes a little early.
const slack = 150 * time.Millisecond

// Seal writes the ticket as a cookie's value: DUE.STATE.SECONDS.AHEAD.TICKET. HAProxy answers an early poll from the
// first four. It need not trust them, since all they can earn is a waiting page. Visitors hold these across
// releases, so the form is a stored format.
func (v Verdict) Seal(key []byte) string {
	body, _ := binary.Append([]byte{ticketFormat}, binary.BigEndian, v.Ticket) // its fields have fixed sizes
	return fmt.Sprintf("%d.%s.%d.%d.%s", (v.Ticket.Due - slack).Milliseconds(), v.State, v.Seconds(), v.Ahead,
		base64.RawURLEncoding.EncodeToString(append(body, signature(key, body)...)))
}

const ticketFormat, signatureBytes = 1, 16

func signature(key, body []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(body)
	return mac.Sum(nil)[:signatureBytes]
}

// Unseal returns no ticket for one that is forged or damaged.
func Unseal(key []byte, cookie string) (ticket Ticket) {
	sealed, err := base64.RawURLEncoding.DecodeString(cookie[strings.LastIndexByte(cookie, '.')+1:])
	size := 1 + binary.Size(ticket)
	if err == nil && len(sealed) == size+signatureBytes && sealed[0] == ticketFormat && hmac.Equal(sealed[size:], signature(key, sealed[:size])) {
		_, _ = binary.Decode(sealed[1:], binary.BigEndian, &ticket)
	}
	return ticket
}
