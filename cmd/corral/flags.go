package main

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"
)

// redisFlag adds --redis to a command. The function that it returns gives the URL,
// or "" if there is none. The environment is not the flag's default, since --help
// would then print a password.
func redisFlag(cmd *cobra.Command) func() string {
	url := cmd.Flags().String("redis", "", "`URL` of Redis or Valkey (default $CORRAL_REDIS, then $REDIS_URL)")
	return func() string {
		if cmd.Flags().Changed("redis") {
			return *url
		}
		return cmp.Or(os.Getenv("CORRAL_REDIS"), os.Getenv("REDIS_URL"))
	}
}

func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON, one object a line")
}
