using System;

namespace MLAgentsTransfer
{
    public static class CommandLine
    {
        public static bool Has(string flag) => Array.IndexOf(Environment.GetCommandLineArgs(), flag) >= 0;

        /// <summary>The argument after the last use of the flag, or null.</summary>
        public static string Value(string flag)
        {
            var args = Environment.GetCommandLineArgs();
            var index = Array.LastIndexOf(args, flag);
            return index >= 0 && index + 1 < args.Length ? args[index + 1] : null;
        }
    }
}
