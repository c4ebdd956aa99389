package redisconn

import (
	"crypto/sha1"
	"encoding/hex"
	"strconv"
	"time"
)

// Command is one command, which can be sent again to another server.
type Command struct {
	Key    string   // the key or channel that decides the shard
	Script *Script  // if set, Args are what follows the script in EVAL
	Args   []string // the whole command
	// Blocks is how long the server may hold the command back on purpose.
	Blocks time.Duration

	asking bool // send ASKING first
	inFull bool // the server has lost the script
}

// Keyed returns a command whose first argument is its key.
func Keyed(args ...string) Command { return Command{Key: args[1], Args: args} }

// Allowance is the time that the command gets beyond the timeout.
func (c Command) Allowance() time.Duration {
	bytes := 0
	for _, arg := range c.Args {
		bytes += len(arg)
	}
	return c.Blocks + timePerCommand + time.Duration(bytes)*timePerByte
}

// Script is a Lua script.
type Script struct{ source, sha string }

// NewScript does no I/O.
func NewScript(source string) *Script {
	sum := sha1.Sum([]byte(source))
	return &Script{source, hex.EncodeToString(sum[:])}
}

// Call returns the command that runs the script. It needs a key, and all its keys in one slot.
func (s *Script) Call(keys []string, args ...string) Command {
	all := append(make([]string, 0, 1+len(keys)+len(args)), strconv.Itoa(len(keys)))
	return Command{Key: keys[0], Script: s, Args: append(append(all, keys...), args...)}
}
