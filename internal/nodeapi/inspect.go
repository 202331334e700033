package nodeapi

import "time"

// Inspection has a database's writer make page views, and watch what they do to it.
type Inspection struct {
	Accounts Accounts
	Web      string // a web node's address
	Pages    []PageRequest
}

// Views is how often each page is fetched for one measurement.
const Views = 10

// Inspected is what an Inspection found.
type Inspected struct {
	Writes  []PageWrite
	Queries []PageQuery
	Tables  []TableFacts
	// Queues are the values in columns that are named like a job's queue.
	Queues []string
}

// PageWrite is what a view of a page does to a table, beyond what the table gets anyway.
type PageWrite struct {
	Path, Table string
	Rows        float64
}

// PageQuery is the cost of one kind of query in one view of a page. Its Text has no values.
type PageQuery struct {
	Path, Text string
	Calls      float64
	Rows       int64
	Took       time.Duration
}

// TableFacts describes a table.
type TableFacts struct {
	Name, Engine string
	Rows         int64 // as the server estimates them
	Changed      bool  // since the server started
	Key          string
	RandomKey    bool
	Fullness     float64 // of a table in memory
}
