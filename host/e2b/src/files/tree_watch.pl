# Watches the folder ARGV[0] and all below it with inotify.
#
# It prints records that each end in NUL: a letter, and then a path. `s` says that it has started,
# and `o` that changes were lost. It ends after three minutes with no input.

use strict;
use Config;

my ($INIT, $ADD, $REMOVE) = $Config{archname} =~ /^x86_64/ ? (294, 254, 255) : (26, 27, 28);
my %LETTERS = (0x2 => 'w', 0x4 => 'a', 0x40 => 'm', 0x80 => 'c', 0x100 => 'c', 0x200 => 'r');
my ($CHANGES, $OVERFLOW, $IGNORED, $IS_FOLDER) = (0x3c6, 0x4000, 0x8000, 0x40000000);
# IN_ONLYDIR, IN_DONT_FOLLOW and IN_EXCL_UNLINK.
my $OPTIONS = 0x7000000;
my $LEASE_SECONDS = 180;

chdir $ARGV[0] and -r '.' or die "$!\n";
open my $events, '<&=', syscall($INIT, 0) or die "cannot start inotify\n";
# By each watch's number, what the paths in its folder start with.
my %prefixes;

# What a new folder holds came before its watch, and so is reported here.
sub watch {
    my ($folder, $is_new) = @_;
    my $number = syscall($ADD, fileno $events, "./$folder", $CHANGES | $OPTIONS);
    die "too many folders to watch\n" if $number < 0 and $!{ENOSPC};
    my $prefix = $folder eq '' ? '' : "$folder/";
    return if $number < 0 or exists $prefixes{$number} and $prefixes{$number} eq $prefix;
    opendir my $listing, "./$folder" or return;
    $prefixes{$number} = $prefix;
    my @names = grep { $_ ne '.' and $_ ne '..' } readdir $listing;
    closedir $listing;
    for my $path (map { "$prefix$_" } @names) {
        print "c$path\0" if $is_new;
        watch($path, $is_new) if lstat "./$path" and -d _;
    }
}

sub unwatch {
    my ($prefix) = @_;
    for my $number (grep { index($prefixes{$_}, $prefix) == 0 } keys %prefixes) {
        syscall($REMOVE, fileno $events, 0 + $number);
        delete $prefixes{$number};
    }
}

sub report {
    my ($number, $mask, $name) = @_;
    if ($mask & $OVERFLOW) {
        unwatch('');
        watch('', 0);
        return print "o\0";
    }
    delete $prefixes{$number} if $mask & $IGNORED;
    exists $prefixes{$number} and $name ne '' or return;
    my ($letter, $path) = ($LETTERS{ $mask & $CHANGES }, "$prefixes{$number}$name");
    print "$letter$path\0";
    $mask & $IS_FOLDER or return;
    unwatch("$path/") if $letter eq 'm';
    # A new mode or owner can open a folder that was closed to us.
    watch($path, 1) if $letter eq 'c' or $letter eq 'a';
}

watch('', 0);
print "s\0";
my ($streams, $end) = ('', time + $LEASE_SECONDS);
vec($streams, $_, 1) = 1 for 0, fileno $events;
while (time < $end) {
    # Setting it flushes.
    { local $| = 1 }
    select(my $ready = $streams, undef, undef, $end - time) > 0 or next;
    if (vec $ready, 0, 1) {
        sysread STDIN, my $input, 4096 or last;
        $end = time + $LEASE_SECONDS;
    }
    vec $ready, fileno $events, 1 or next;
    sysread $events, my $buffer, 65536;
    my @fields = unpack '(l L x4 L/Z)*', $buffer;
    report(splice @fields, 0, 3) while @fields;
}
