"""Compile the kernels as part of installing, so that nobody waits for them later."""

from pages.serving.precompiling import precompile

if __name__ == "__main__":
    print("Compiling for this computer, which takes about a minute.", flush=True)
    if not precompile():
        print("That did not finish, so the app will compile when it first starts.")
