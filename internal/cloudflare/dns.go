package cloudflare

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
)

// Nowhere is an address that is kept for documentation. A proxied record on it shows the emergency page, and can
// never lead to a stranger's machine.
const Nowhere = "192.0.2.1"

// Record is a DNS record, with all that it takes to make it again.
type Record struct {
	ID       string          `json:"id,omitempty"`
	Type     string          `json:"type"`
	Name     string          `json:"name"`
	Content  string          `json:"content"`
	TTL      int             `json:"ttl"`
	Proxied  bool            `json:"proxied"`
	Comment  string          `json:"comment,omitempty"`
	Tags     []string        `json:"tags,omitempty"`
	Settings json.RawMessage `json:"settings,omitempty"`
}

func (r Record) String() string { return fmt.Sprintf("%s %s %s", r.Name, r.Type, r.Content) }

func (r Record) same(other Record) bool { return r.String() == other.String() }

const automaticTTL = 1

func (c *Client) records(ctx context.Context, field, value string) (all []Record, err error) {
	const pageSize = 100
	for page := 1; len(all) == (page-1)*pageSize && err == nil; page++ {
		var more []Record
		more, err = c.get[[]Record](ctx, c.inZone(fmt.Sprintf("/dns_records?%s=%s&page=%d&per_page=%d", field, url.QueryEscape(value), page, pageSize)))
		all = append(all, more...)
	}
	return all, err
}

// Pointers returns the records that say where the site's names lead: Primetime's, and anyone else's.
func (c *Client) Pointers(ctx context.Context) (ours, others []Record, err error) {
	for _, name := range c.Names {
		records, err := c.records(ctx, "name", name)
		if err != nil {
			return nil, nil, err
		}
		for _, record := range records {
			switch {
			case !slices.Contains([]string{"A", "AAAA", "CNAME"}, record.Type):
			case record.Comment == c.Label:
				ours = append(ours, record)
			default:
				others = append(others, record)
			}
		}
	}
	return ours, others, nil
}

// Strays returns the zone's records that lead to any of the addresses, and that Primetime did not make.
func (c *Client) Strays(ctx context.Context, addresses []string) (strays []Record, err error) {
	for _, address := range addresses {
		records, err := c.records(ctx, "content", address)
		if err != nil {
			return nil, err
		}
		strays = append(strays, slices.DeleteFunc(records, func(r Record) bool { return r.Comment == c.Label || r.Type != "A" })...)
	}
	return strays, nil
}

// Merge adds the records that are not there yet.
func Merge(records, more []Record) []Record {
	return slices.Concat(records, missing(more, records))
}

func missing(records, from []Record) []Record {
	return slices.DeleteFunc(slices.Clone(records), func(r Record) bool { return slices.ContainsFunc(from, r.same) })
}

func (c *Client) pointersTo(addresses []string) (records []Record) {
	for _, name := range c.Names {
		for _, address := range addresses {
			records = append(records, Record{Type: "A", Name: name, Content: address, TTL: automaticTTL, Proxied: true, Comment: c.Label})
		}
	}
	return records
}

// exchange adds before it deletes, so that a name always leads somewhere. A CNAME can share its name with no
// address, and so has a gap of one call.
func (c *Client) exchange(ctx context.Context, old, fresh []Record) error {
	for _, record := range fresh {
		for i, other := range old {
			if other.ID != "" && other.Name == record.Name && (other.Type == "CNAME" || record.Type == "CNAME" || other.same(record)) {
				if err := c.delete(ctx, c.inZone("/dns_records/"+other.ID)); err != nil {
					return err
				}
				old[i].ID = ""
			}
		}
		record.ID = ""
		if err := c.send(ctx, http.MethodPost, c.inZone("/dns_records"), asJSON(record)); err != nil {
			return err
		}
	}
	for _, record := range old {
		if record.ID != "" {
			if err := c.delete(ctx, c.inZone("/dns_records/"+record.ID)); err != nil {
				return err
			}
		}
	}
	return nil
}

// settle makes the changes that plan asks for until it asks for none. Looking again is what makes a create whose
// reply was lost, or a balancer's own change at that moment, harmless.
func (c *Client) settle(ctx context.Context, plan func(ours, others []Record) (old, fresh []Record)) (err error) {
	for range 4 {
		ours, others, lookErr := c.Pointers(ctx)
		old, fresh := plan(ours, others)
		if lookErr != nil || len(old)+len(fresh) == 0 {
			return lookErr
		}
		err = c.exchange(ctx, old, fresh)
	}
	return errors.Join(errors.New("the DNS records did not take the change"), err)
}

// Point leads the site's names to the addresses. Of other people's records it deletes only the replaced ones.
func (c *Client) Point(ctx context.Context, addresses []string, replaced []Record) error {
	wanted := c.pointersTo(addresses)
	return c.settle(ctx, func(ours, others []Record) (old, fresh []Record) {
		return append(missing(ours, wanted), missing(others, missing(others, replaced))...), missing(wanted, ours)
	})
}

// PointBack removes Primetime's records, and puts back the replaced ones of each name that nobody has pointed
// elsewhere since.
func (c *Client) PointBack(ctx context.Context, replaced []Record) error {
	return c.settle(ctx, func(ours, others []Record) (old, fresh []Record) {
		newer := missing(others, replaced)
		return ours, slices.DeleteFunc(missing(replaced, others), func(r Record) bool {
			return slices.ContainsFunc(newer, func(other Record) bool { return other.Name == r.Name })
		})
	})
}

// Tend adds and removes addresses while the site's names lead to the fleet alone. It never removes the last.
func (c *Client) Tend(ctx context.Context, add, remove []string) error {
	return c.settle(ctx, func(ours, others []Record) (old, fresh []Record) {
		if len(ours) == 0 || len(others) > 0 || slices.ContainsFunc(ours, func(r Record) bool { return r.Content == Nowhere }) {
			return nil, nil
		}
		staying := missing(ours, c.pointersTo(remove))
		if fresh = missing(c.pointersTo(add), ours); len(staying)+len(fresh) == 0 {
			return nil, nil
		}
		return missing(ours, staying), fresh
	})
}

// SetText leaves a name with one TXT record of Primetime's, or with none if the text is empty.
func (c *Client) SetText(ctx context.Context, name, text string) error {
	records, err := c.records(ctx, "name", name)
	if err != nil {
		return err
	}
	var fresh []Record
	if text != "" {
		fresh = []Record{{Type: "TXT", Name: name, Content: `"` + text + `"`, TTL: 60, Comment: c.Label}}
	}
	return c.exchange(ctx, slices.DeleteFunc(records, func(r Record) bool { return r.Comment != c.Label }), fresh)
}

// ChallengeName is where ACME looks for a name's TXT record.
func ChallengeName(name string) string { return "_acme-challenge." + name }
