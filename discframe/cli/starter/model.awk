# A stand-in for your program: the mass of a pollutant in a lake, month by month.
#
# It is written in awk only so that it runs with no compiler. Like a Fortran or C model, it reads
# an input file, writes an output file in the current folder, and knows nothing of discframe.

# Each line of the input is "name = value".
$2 == "=" { given[$1] = $3 }

END {
    level = given["inflow"] / given["rate"]
    print "time,mass" > "output.csv"
    for (month = 1; month <= 12; month++) {
        mass = level + (given["initial"] - level) * exp(-given["rate"] * month)
        printf "%d,%.8g\n", month, mass > "output.csv"
    }
}
