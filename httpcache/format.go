package httpcache

import (
	"encoding/binary"
	"errors"
	"math"
	"time"
)

// format is the stored form of a response, which docs/http.md lays out. Another
// version is a miss.
type format struct{}

const formatVersion = 1

var errFormat = errors.New("httpcache: the entry is not a response in format 1")

func (format) Marshal(res *response) ([]byte, error) {
	data := append(make([]byte, 0, res.size()), formatVersion)
	reusable := 0
	if res.reusable {
		reusable = 1
	}
	for _, n := range [...]int64{int64(res.status), int64(reusable), res.age.Milliseconds(), res.lifetime.Milliseconds()} {
		data = binary.AppendUvarint(data, uint64(n))
	}
	if data = appendStrings(data, res.vary); len(res.vary) > 0 {
		data = append(data, res.variant[:]...)
	}
	data = appendCount(data, len(res.fields))
	for _, f := range res.fields {
		data = appendStrings(appendString(data, f.name), f.values)
	}
	return append(appendCount(data, len(res.body)), res.body...), nil
}

func (format) Unmarshal(data []byte) (*response, error) {
	if len(data) == 0 || data[0] != formatVersion {
		return nil, errFormat
	}
	d := decoder{rest: data[1:]}
	res := &response{status: int(d.number(999)), reusable: d.number(1) == 1, age: d.duration(), lifetime: d.duration(), vary: d.strings()}
	if len(res.vary) > 0 {
		copy(res.variant[:], d.take(len(res.variant)))
	}
	for n := d.count(); n > 0 && !d.failed; n-- {
		res.fields = append(res.fields, field{name: string(d.take(d.count())), values: d.strings()})
	}
	res.body = d.take(d.count())
	if signpost := res.status == 0 && len(res.vary) > 0; d.failed || len(d.rest) > 0 || res.status < 200 && !signpost {
		return nil, errFormat
	}
	return res, nil
}

// A decoder yields zeros once it has failed.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) number(most uint64) uint64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 || n > most {
		*d = decoder{failed: true}
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) count() int { return int(d.number(uint64(len(d.rest)))) }

func (d *decoder) duration() time.Duration {
	return time.Duration(d.number(math.MaxInt64/uint64(time.Millisecond))) * time.Millisecond
}

func (d *decoder) take(n int) (taken []byte) {
	if n > len(d.rest) {
		*d = decoder{failed: true}
		return nil
	}
	taken, d.rest = d.rest[:n:n], d.rest[n:]
	return taken
}

func (d *decoder) strings() (list []string) {
	for n := d.count(); n > 0 && !d.failed; n-- {
		list = append(list, string(d.take(d.count())))
	}
	return list
}
