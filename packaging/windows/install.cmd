@echo off
rem Installs or upgrades the station agent as a service. Settings and spool are kept.
rem   Double click:  uses the one .toml file beside it, if any, and asks for what is missing.
rem   Silently:      install.cmd 58847.toml [FOLDER-TO-WATCH]    (as an administrator)
rem                  install.cmd /upgrade
setlocal
set "target=%ProgramFiles%\metrelay"
set "agent=%target%\station-client.exe"
set "settings=%ProgramData%\metrelay\station-client.toml"
set "self=%~f0"
if not exist "%~dp0station-client.exe" goto packed
if /i "%~1"=="/upgrade" goto place
if /i "%~1"=="/elevated" goto asked
if not "%~1"=="" goto silent

rem Only an administrator may run fltmc.
fltmc >nul 2>&1
if not errorlevel 1 goto asked
powershell -NoProfile -Command "Start-Process -Verb RunAs -FilePath $env:self -ArgumentList '/elevated'"
exit /b

:asked
call :interview
if errorlevel 1 (echo FAILED: see the message above.) else (echo The station agent is running.)
pause
exit /b

:interview
set "enrolled="
set count=0
for %%f in ("%~dp0*.toml") do (set "enrolled=%%~ff" & set /a count+=1)
if %count% gtr 1 goto several
if %count%==1 goto enrol
if exist "%settings%" goto place
"%~dp0station-client.exe" init
goto configured
:enrol
"%~dp0station-client.exe" init "%enrolled%"
goto configured

:silent
if "%~2"=="" goto plain
"%~dp0station-client.exe" init --watch "%~f2\." "%~f1" <nul
goto configured
:plain
"%~dp0station-client.exe" init "%~f1" <nul

rem The settings come first, so that a mistake in them leaves the old agent running.
:configured
if errorlevel 1 exit /b 1

:place
if not exist "%target%" mkdir "%target%"
rem A running program can be renamed but not replaced.
del "%agent%.old" >nul 2>&1
copy /y "%~dp0station-client.exe" "%agent%.new" >nul
if errorlevel 1 goto denied
if exist "%agent%" move /y "%agent%" "%agent%.old" >nul
move /y "%agent%.new" "%agent%" >nul
if errorlevel 1 exit /b 1
"%agent%" service install
if errorlevel 1 exit /b 1
"%agent%" service stop
"%agent%" service start
exit /b %errorlevel%

:denied
echo Cannot write to "%target%": run this as an administrator.
exit /b 1

:several
echo There are several .toml files beside install.cmd. Leave only this station's.
exit /b 1

:packed
echo Unpack the whole zip file first, then run install.cmd from the new folder.
if "%~1"=="" pause
exit /b 1
